package main

import (
	"fmt"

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
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := g.Config()
			if err != nil {
				return err
			}
			opts.Progress = cmd.ErrOrStderr()
			result, err := provider.Install(cmd.Context(), cfg, opts)
			if err != nil {
				return err
			}
			fmt.Fprintln(cmd.OutOrStdout(), "Installed in", result.Workspace)
			if kubeconfig == "" {
				return nil
			}
			return result.Controller.WriteKubeconfig(kubeconfig)
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&opts.Exports, "exports", nil, "exports to install (default: all)")
	flags.StringArrayVar(&opts.AllowBind, "allow-bind", nil, "let this `group` bind the exports; may be repeated")
	flags.StringVar(&kubeconfig, "controller-kubeconfig", "tender-controller.kubeconfig", "`file` to write the controller's kubeconfig to; empty for none")
	return cmd
}
