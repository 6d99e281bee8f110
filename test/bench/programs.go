package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/kcp-tender/tender/internal/sandbox/process"
	"github.com/kcp-tender/tender/test/framework"
)

// programs are the paths of the two that run the trivial reconciler.
type programs struct{ own, peer string }

func (p *programs) build(ctx context.Context) error {
	if p.own != "" {
		return nil
	}
	progress("building the runtime's program and the peer's")
	dir, err := os.MkdirTemp("", "tender-bench-")
	if err != nil {
		return err
	}
	framework.OnClose(func() error { return os.RemoveAll(dir) })
	// The peer's module follows Tender's versions. Go may raise them in a copy of its module file.
	const peerModule = "test/bench/peer"
	for _, name := range []string{"go.mod", "go.sum"} {
		data, err := os.ReadFile(filepath.Join(peerModule, name))
		if err != nil {
			return fmt.Errorf("%w; run the benchmark from the repository's root", err)
		}
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
			return err
		}
	}
	own, peer := filepath.Join(dir, "own"), filepath.Join(dir, "peer")
	for _, args := range [][]string{
		{"build", "-ldflags=-w", "-o", own, "./test/bench/own"},
		{"build", "-C", peerModule, "-ldflags=-w", "-o", peer, "-mod=mod", "-modfile", filepath.Join(dir, "go.mod"), "."},
	} {
		if output, err := exec.CommandContext(ctx, "go", args...).CombinedOutput(); err != nil {
			return fmt.Errorf("go %v: %w\n%s", args, err, output)
		}
	}
	p.own, p.peer = own, peer
	return nil
}

// start runs one of the programs on the floor's export, with the controller's credentials.
func (f *floor) start(program, name string) (*subject, error) {
	port, err := process.FreePort()
	if err != nil {
		return nil, err
	}
	log := filepath.Join(filepath.Dir(program), name+".log")
	running, err := process.Start(exec.Command(program, f.provider.ControllerKubeconfig, process.Address(port)), log)
	if err != nil {
		return nil, err
	}
	return &subject{
		name: name, url: "http://" + process.Address(port), pid: running.PID(), profiles: f.bench.profiles,
		log: func() string { return process.Tail(log, 20) }, kill: running.Kill,
	}, nil
}

func (s *subject) awaitCount(ctx context.Context, counter string, n int) error {
	err := await(ctx, 250*time.Millisecond, func() error {
		m, err := s.metrics(ctx)
		if err == nil && int(m.sum(counter)) < n {
			return fmt.Errorf("%s is %.0f, not %d", counter, m.sum(counter), n)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("%s: %w; its log ends:\n%s", s.name, err, s.log())
	}
	return nil
}
