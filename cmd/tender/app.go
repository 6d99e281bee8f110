package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/argo/appcli"
)

// appFlags are those of every verb of `tender app`.
type appFlags struct {
	*globals
	namespace string
	timeout   time.Duration
}

// appAction is a verb's work on the Application that its argument names.
type appAction func(ctx context.Context, cmd *cobra.Command, workspace *appcli.Workspace, app *argov1.Application) error

func newAppCommand(g *globals) *cobra.Command {
	f := &appFlags{globals: g}
	cmd := &cobra.Command{
		Use:   "app",
		Short: "Compare, sync and refresh Applications",
		Long: `These commands act on one Application, named NAME or NAMESPACE/NAME. A name alone
is enough if the workspace has only one Application of that name.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.PersistentFlags().StringVarP(&f.namespace, "namespace", "n", "", "the Application's namespace")
	cmd.PersistentFlags().DurationVar(&f.timeout, "timeout", 10*time.Minute, "how long to wait; 0 is for ever")
	for _, verb := range []*cobra.Command{newAppDiffCommand(f), newAppSyncCommand(f), newAppRefreshCommand(f), newAppTerminateCommand(f)} {
		verb.ValidArgsFunction = f.complete
		if verb.Args == nil {
			verb.Args = cobra.ExactArgs(1)
		}
		cmd.AddCommand(verb)
	}
	return cmd
}

func (f *appFlags) run(action appAction) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		if f.timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, f.timeout)
			defer cancel()
		}
		cfg, err := f.Config()
		if err != nil {
			return err
		}
		workspace, err := appcli.Connect(cfg)
		if err != nil {
			return err
		}
		app, err := workspace.Find(ctx, f.namespace, args[0])
		if err != nil {
			return err
		}
		return action(ctx, cmd, workspace, app)
	}
}

func (f *appFlags) complete(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	cfg, err := f.Config()
	if err != nil || len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	cfg.Timeout = completionTimeout
	workspace, err := appcli.Connect(cfg)
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	names, err := workspace.Names(cmd.Context(), f.namespace)
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func newAppRefreshCommand(f *appFlags) *cobra.Command {
	var hard bool
	cmd := &cobra.Command{
		Use:   "refresh NAME",
		Short: "Have an Application compared with its sources now, and show the result",
		Long: `Refresh does not wait for the next poll of Git. An Application with automatic sync
then syncs by itself.`,
		Example: `  tender app refresh shop
  tender app refresh argocd/shop --hard -o json`,
		RunE: f.run(func(ctx context.Context, cmd *cobra.Command, workspace *appcli.Workspace, app *argov1.Application) error {
			kind := argov1.RefreshTypeNormal
			if hard {
				kind = argov1.RefreshTypeHard
			}
			app, err := workspace.Refresh(ctx, app, kind)
			if err != nil {
				return err
			}
			return f.output.Print(cmd.OutOrStdout(), app.Status, func(w io.Writer) { appcli.WriteStatus(w, &app.Status) })
		}),
	}
	cmd.Flags().BoolVar(&hard, "hard", false, "also render again, and look for tracked objects among all kinds")
	return cmd
}

func newAppTerminateCommand(f *appFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "terminate NAME",
		Short: "End an Application's sync",
		Long: `Terminate ends the sync that is in progress, and deletes its hooks that still run.
What the sync has applied stays.`,
		Example: "  tender app terminate shop",
		RunE: f.run(func(ctx context.Context, cmd *cobra.Command, workspace *appcli.Workspace, app *argov1.Application) error {
			app, err := workspace.Terminate(ctx, app)
			if err != nil {
				return err
			}
			return f.output.Print(cmd.OutOrStdout(), app.Status.OperationState, func(w io.Writer) { fmt.Fprintln(w, app.Name, "terminated") })
		}),
	}
}
