package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/kcp-tender/tender/internal/provider"
)

func newInstallCommand(g *globals) *cobra.Command {
	var (
		opts       provider.InstallOptions
		kubeconfig string
	)
	cmd := &cobra.Command{
		Use:   "install",
		Short: "Install or upgrade Tender's exports in a provider workspace",
		Long: `Install puts Tender's schemas and exports in the current workspace, with the
controller's service account, the attestation key and a WorkspaceType that binds
the exports. It writes a kubeconfig for that account, which is all "tender run" needs.

Run it again to upgrade. It first tries the objects that tenants have stored against
the new schemas, and refuses a downgrade or the loss of an identity.`,
		Example: `  tender install --workspace root:provider --allow-bind system:authenticated
  tender install --exports socialweb.computer --controller-kubeconfig controller.kubeconfig
  tender install --dry-run`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := g.Config()
			if err != nil {
				return err
			}
			if err := provider.CheckKubeconfigPath(kubeconfig); err != nil {
				return fmt.Errorf("--controller-kubeconfig: %w", err)
			}
			reportChanges(cmd, g, &opts.ChangeOptions)
			result, err := provider.Install(cmd.Context(), cfg, opts)
			if result == nil {
				return err
			}
			if result.Controller != nil && kubeconfig != "" {
				err = result.Controller.WriteKubeconfig(kubeconfig)
			}
			return errors.Join(err, g.output.Print(cmd.OutOrStdout(), result, func(w io.Writer) {
				switch {
				case err != nil:
				case opts.DryRun:
					fmt.Fprintln(w, "Dry run: nothing was changed.")
				default:
					result.WriteOutcome(w, kubeconfig)
				}
			}))
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&opts.Exports, "exports", nil, "exports to install; those installed earlier stay (default: all)")
	flags.StringArrayVar(&opts.AllowBind, "allow-bind", nil, "let this `group` bind the exports; may be repeated")
	flags.StringVar(&kubeconfig, "controller-kubeconfig", "tender-controller.kubeconfig", "`file` to write the controller's kubeconfig to; empty for none")
	flags.BoolVar(&opts.AllowDowngrade, "allow-downgrade", false, "go on even if the workspace serves later revisions than this release has")
	flags.StringSliceVar(&opts.NewIdentity, "new-identity", nil, "give up the lost identity of these `exports` (or \""+provider.AttestationIdentity+"\"), and all that was stored under it")
	addChangeFlags(cmd, &opts.ChangeOptions)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("exports", completeBuiltInExports))
	return cmd
}
