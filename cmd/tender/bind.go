package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kcp-tender/tender/internal/binding"
)

func newBindCommand(g *globals) *cobra.Command {
	var (
		yes     bool
		timeout time.Duration
	)
	cmd := &cobra.Command{
		Use:   "bind PATH:EXPORT...",
		Short: "Bind exports in a workspace and answer their claims",
		Long: `Bind makes an export's APIs available in the current workspace. It shows what else
the provider asks to reach there, and grants that only on a yes.

Run it again to answer claims that the provider has added since. A claim that you
have rejected in the APIBinding stays rejected.`,
		Example: `  tender bind root:provider:socialweb.computer
  tender bind --workspace root:alice --yes root:provider:eraser.sh root:provider:argoproj.io`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			exports := make([]binding.Reference, len(args))
			for i, arg := range args {
				if exports[i], err = binding.ParseReference(arg); err != nil {
					return err
				}
			}
			cfg, err := g.Config()
			if err != nil {
				return err
			}
			consent := binding.Ask(cmd.InOrStdin(), cmd.ErrOrStderr())
			if yes {
				consent = binding.Announce(cmd.ErrOrStderr())
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
			defer cancel()
			results := []*binding.Result{}
			var failures []error
			for _, export := range exports {
				result, err := binding.Bind(ctx, cfg, export, consent)
				if err != nil {
					failures = append(failures, err)
					break
				}
				results = append(results, result)
				if len(binding.InState(result.Claims, binding.Unanswered)) > 0 {
					failures = append(failures, fmt.Errorf("%s is bound, but its provider may not work until you accept its claims: bind again and answer yes, or pass --yes", export))
				}
			}
			err = g.output.Print(cmd.OutOrStdout(), results, func(w io.Writer) { printBindings(w, results) })
			return errors.Join(append(failures, err)...)
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "accept the claims without asking")
	cmd.Flags().DurationVar(&timeout, "timeout", 5*time.Minute, "how long to wait for kcp and for your answers")
	return cmd
}

func printBindings(w io.Writer, results []*binding.Result) {
	for _, result := range results {
		verb := "Already bound"
		if result.Created {
			verb = "Bound"
		}
		fmt.Fprintf(w, "%s %s as APIBinding %s\n", verb, result.Export, result.Binding)
		fmt.Fprintf(w, "  serves\t%s\n", strings.Join(result.Resources, ", "))
		for _, claim := range result.Claims {
			fmt.Fprintf(w, "  claim\t%s: %s\n", claim.Resource, claim.State)
		}
	}
}
