package main

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/argo/appcli"
	"github.com/kcp-tender/tender/internal/text"
)

func newAppSyncCommand(f *appFlags) *cobra.Command {
	var options appcli.SyncOptions
	var historyID int64
	var async bool
	cmd := &cobra.Command{
		Use:   "sync NAME",
		Short: "Sync an Application, and wait for the result",
		Long: `Sync sets the Application's operation, shows what the sync waits for, and then what
it did to each resource. The exit code is 0 only if it succeeded.`,
		Example: `  tender app sync shop --prune
  tender app sync shop --dry-run
  tender app sync shop --resource apps:Deployment:web --resource :ConfigMap:settings
  tender app sync shop --revision v1.4.0`,
		RunE: f.run(func(ctx context.Context, cmd *cobra.Command, workspace *appcli.Workspace, app *argov1.Application) error {
			if cmd.Flags().Changed("rollback") {
				options.HistoryID = &historyID
			}
			if err := workspace.StartSync(ctx, app, options); err != nil {
				return err
			}
			if async {
				return f.output.Print(cmd.OutOrStdout(), app.Operation, func(w io.Writer) { fmt.Fprintln(w, app.Name, "sync requested") })
			}
			state, err := workspace.AwaitSync(ctx, app, cmd.ErrOrStderr())
			if err == nil {
				err = f.output.Print(cmd.OutOrStdout(), state, func(w io.Writer) { appcli.WriteOperation(w, state) })
			}
			if err == nil && state.Phase != argov1.OperationSucceeded {
				err = fmt.Errorf("the sync did not succeed: %s", text.Clean(state.Message, 2*text.MessageLimit))
			}
			return err
		}),
	}
	flags := cmd.Flags()
	flags.BoolVar(&options.Prune, "prune", false, "delete tracked resources that have left the sources")
	flags.BoolVar(&options.DryRun, "dry-run", false, "have the destination judge each resource, and change nothing")
	flags.BoolVar(&options.Force, "force", false, "delete and create a resource that the destination will not change in place")
	flags.StringArrayVar(&options.Resources, "resource", nil, "sync only this resource, and run no hooks: GROUP:KIND:[NAMESPACE/]NAME")
	flags.StringArrayVar(&options.Revisions, "revision", nil, "branch, tag, commit or chart version to sync to, once for each source")
	flags.Int64Var(&historyID, "rollback", 0, "sync to the sources and revisions of the entry of status.history with this `id`")
	flags.BoolVar(&async, "async", false, "do not wait")
	cmd.MarkFlagsMutuallyExclusive("revision", "rollback")
	return cmd
}
