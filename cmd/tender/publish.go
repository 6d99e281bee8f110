package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/kcp-tender/tender/internal/provider"
	"github.com/kcp-tender/tender/internal/schema"
)

func newPublishCommand(g *globals) *cobra.Command {
	var (
		opts    provider.PublishOptions
		imports schema.Options
		claims  []string
	)
	cmd := &cobra.Command{
		Use:   "publish FILE... --export NAME",
		Short: "Serve schemas through an export, without breaking its tenants",
		Long: `Publish makes each kind in the files the next revision of its resource, and moves the
export to it. The files may be anything that "tender schema import" takes.

kcp moves every tenant at once, so publish first compares each schema with the served
one and tries the objects that tenants have stored. It stops on a breaking change, and
on an object that would be refused or lose a field. Then it follows the rollout.`,
		Example: `  tender publish config/crd/ --export widgets.example.com --allow-bind team-a
  tender publish widgets.yaml --export widgets.example.com --dry-run
  tender publish settings.schema.json --group example.com --kind Setting --export settings --claim configmaps`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: cobra.FixedCompletions(schema.Extensions, cobra.ShellCompDirectiveFilterFileExt),
		RunE: func(cmd *cobra.Command, paths []string) error {
			for _, s := range claims {
				claim, err := provider.ParseClaim(s)
				if err != nil {
					return fmt.Errorf("--claim: %w", err)
				}
				opts.Claims = append(opts.Claims, claim)
			}
			imported, err := schema.ImportFiles(paths, cmd.InOrStdin(), imports)
			if err != nil {
				return err
			}
			imported.WriteNotes(cmd.ErrOrStderr())
			cfg, err := g.Config()
			if err != nil {
				return err
			}
			opts.Schemas = imported.Schemas
			reportChanges(cmd, g, &opts.ChangeOptions)
			change, err := provider.Publish(cmd.Context(), cfg, opts)
			return printChange(cmd, g, change, opts.DryRun, err)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&opts.Export, "export", "", "`name` of the APIExport, which is created if need be")
	flags.StringArrayVar(&claims, "claim", nil, "also ask tenants for access to this `resource`, such as secrets; may be repeated")
	flags.StringArrayVar(&opts.AllowBind, "allow-bind", nil, "let this `group` bind the export; may be repeated")
	flags.BoolVar(&opts.AllowBreaking, "allow-breaking", false, "go on despite breaking changes, if no stored object is harmed")
	flags.BoolVar(&opts.NewIdentity, "new-identity", false, "give up the export's lost identity, and all that was stored under it")
	addChangeFlags(cmd, &opts.ChangeOptions)
	imports.AddFlags(cmd)
	cobra.CheckErr(cmd.MarkFlagRequired("export"))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("export", completeExports(g)))
	return cmd
}
