package main

import (
	"github.com/spf13/cobra"

	"github.com/kcp-tender/tender/internal/provider"
)

func newRollbackCommand(g *globals) *cobra.Command {
	var opts provider.RollbackOptions
	cmd := &cobra.Command{
		Use:   "rollback [RESOURCE] --export NAME",
		Short: "Return an export to an earlier revision",
		Long: `Rollback undoes an export's latest change of schemas, or returns one resource to an
earlier revision. It first tries the objects that tenants have stored against that
revision, and stops if any would be refused or lose a field.`,
		Example: `  tender rollback --export widgets.example.com
  tender rollback widgets --export widgets.example.com --to 3 --dry-run`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg, err := g.Config()
			if err != nil {
				return err
			}
			if len(args) == 1 {
				opts.Resource = args[0]
			}
			reportChanges(cmd, g, &opts.ChangeOptions)
			change, err := provider.Rollback(cmd.Context(), cfg, opts)
			return printChange(cmd, g, change, opts.DryRun, err)
		},
	}
	cmd.Flags().StringVar(&opts.Export, "export", "", "`name` of the APIExport")
	cmd.Flags().StringVar(&opts.To, "to", "", "`revision` to return to: its number, or the schema's name (default: the one served before)")
	addChangeFlags(cmd, &opts.ChangeOptions)
	cobra.CheckErr(cmd.MarkFlagRequired("export"))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("export", completeExports(g)))
	return cmd
}
