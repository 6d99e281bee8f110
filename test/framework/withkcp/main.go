// Command withkcp runs a command with one kcp and one tender binary for all the
// test packages that it starts. What the environment already names is used as it is.
//
//	withkcp go test -race ./test/e2e/...
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kcp-tender/tender/test/framework"
)

func main() {
	if len(os.Args) < 2 {
		fmt.Fprintln(os.Stderr, "usage: withkcp COMMAND [ARGUMENT...]")
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := errors.Join(run(ctx, os.Args[1:]), framework.Close())
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "withkcp:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	group, preparing := errgroup.WithContext(ctx)
	provide := func(variable string, produce func() (string, error)) {
		if os.Getenv(variable) != "" {
			return
		}
		group.Go(func() error {
			value, err := produce()
			return errors.Join(err, os.Setenv(variable, value))
		})
	}
	provide(framework.KubeconfigVariable, func() (string, error) {
		admin, err := framework.CreateSharedKCP(preparing)
		if err != nil {
			return "", err
		}
		return framework.WriteKubeconfig(admin)
	})
	provide(framework.BinaryVariable, func() (string, error) {
		return framework.Build(preparing, slices.Contains(args, "-race"))
	})
	if err := group.Wait(); err != nil {
		return err
	}

	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = 10 * time.Second
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", args[0], err)
	}
	return nil
}
