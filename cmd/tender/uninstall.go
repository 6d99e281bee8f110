package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kcp-tender/tender/internal/provider"
)

func newUninstallCommand(g *globals) *cobra.Command {
	var opts provider.UninstallOptions
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Remove exports that no tenant binds",
		Long: `Uninstall removes Tender's exports and their schemas from the current workspace, and
with the last of them the controller's account. While any tenant is bound it removes
nothing, and lists them. Identities and the attestation key stay unless --purge.`,
		Example: `  tender uninstall
  tender uninstall --exports widgets.example.com --purge`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := g.Config()
			if err != nil {
				return err
			}
			removed, err := provider.Uninstall(cmd.Context(), cfg, opts)
			if err != nil {
				return err
			}
			result := struct {
				Removed []string `json:"removed"`
			}{removed}
			return g.output.Print(cmd.OutOrStdout(), result, func(w io.Writer) {
				if len(removed) == 0 {
					fmt.Fprintln(w, "No export was left to remove.")
					return
				}
				fmt.Fprintf(w, "Removed %s.\n", strings.Join(removed, ", "))
				if !opts.Purge {
					fmt.Fprintln(w, "The keys are kept; --purge deletes them too.")
				}
			})
		},
	}
	cmd.Flags().StringSliceVar(&opts.Exports, "exports", nil, "installed or published exports to remove (default: all that were installed)")
	cmd.Flags().BoolVar(&opts.Purge, "purge", false, "also delete their identities and, with the last installed export, the attestation key")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("exports", completeExports(g)))
	return cmd
}
