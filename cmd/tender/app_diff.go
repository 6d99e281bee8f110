package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/argo/appcli"
	"github.com/kcp-tender/tender/internal/sandbox"
)

// The exit codes of diff(1).
const (
	exitDifferent = 1
	exitTrouble   = 2
)

func newAppDiffCommand(f *appFlags) *cobra.Command {
	var options appcli.DiffOptions
	var changes appcli.Changes
	diff := f.run(func(ctx context.Context, cmd *cobra.Command, workspace *appcli.Workspace, app *argov1.Application) (err error) {
		options.Route = sandbox.Route(f.Kubeconfig)
		if changes, err = workspace.Diff(ctx, app, options); err != nil {
			return err
		}
		return f.output.Print(cmd.OutOrStdout(), changes, changes.Write)
	})
	// Any other error of tender's exits with 1, which here means a difference.
	trouble := func(cmd *cobra.Command, err error) error {
		if err != nil {
			fmt.Fprintln(cmd.ErrOrStderr(), "tender:", err)
			os.Exit(exitTrouble)
		}
		return nil
	}
	cmd := &cobra.Command{
		Use:   "diff NAME",
		Short: "Show what a sync of an Application would change",
		Long: `Diff fetches and renders the sources on this machine, and compares them with the
destination. It has only your rights: it reads this workspace as you, and uses the
repository and cluster Secrets that you may read. A Secret's values are masked.

The exit code is 0 if there is no difference, 1 if there is, and 2 for trouble.`,
		Example: `  tender app diff shop
  tender app diff shop --revision my-branch`,
		Args: func(cmd *cobra.Command, args []string) error { return trouble(cmd, cobra.ExactArgs(1)(cmd, args)) },
		RunE: func(cmd *cobra.Command, args []string) error {
			err := diff(cmd, args)
			if err == nil && len(changes) > 0 {
				os.Exit(exitDifferent)
			}
			return trouble(cmd, err)
		},
	}
	cmd.SetFlagErrorFunc(trouble)
	cmd.Flags().StringArrayVar(&options.Revisions, "revision", nil, "branch, tag, commit or chart version to compare with, once for each source")
	cmd.Flags().StringSliceVar(&options.EgressAllow, "egress-allow", nil, `address ranges to open although they are not public: CIDRs or "loopback"`)
	return cmd
}
