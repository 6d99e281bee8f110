package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kcp-tender/tender/internal/binding"
)

func newBindCommand(g *globals) *cobra.Command {
	var (
		yes, deployer bool
		timeout       time.Duration
	)
	cmd := &cobra.Command{
		Use:   "bind PATH:EXPORT...",
		Short: "Bind exports in a workspace and answer their claims",
		Long: `Bind makes an export's APIs available in the current workspace. It shows what else
the provider asks to reach there, and grants that only on a yes.

Run it again to answer claims that the provider has added since. A claim that you
have rejected in the APIBinding stays rejected.

For argoproj.io it also offers to set up the deployer: a service account with every
right in this workspace, with which Applications deploy to https://kubernetes.default.svc.
That takes a yes of its own, or --deployer; --yes does not grant it.`,
		Example: `  tender bind root:provider:socialweb.computer
  tender bind --workspace root:alice --yes root:provider:eraser.sh root:provider:argoproj.io
  tender bind --yes --deployer root:provider:argoproj.io`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			exports := make([]binding.Reference, len(args))
			for i, arg := range args {
				if exports[i], err = binding.ParseReference(arg); err != nil {
					return err
				}
			}
			if deployer && !slices.ContainsFunc(exports, binding.Reference.Deploys) {
				return fmt.Errorf("--deployer is for the export %s: name it too, or leave the flag out", binding.DeployerExport)
			}
			cfg, err := g.Config()
			if err != nil {
				return err
			}
			prompt := binding.NewPrompt(cmd.InOrStdin(), cmd.ErrOrStderr())
			consent := prompt.Claims
			if yes {
				consent = binding.Announce(cmd.ErrOrStderr())
			}
			offer := binding.DeployerOffer{Accepted: deployer, Out: cmd.ErrOrStderr()}
			if !yes && !cmd.Flags().Changed("deployer") {
				offer.Prompt = prompt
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
				} else if export.Deploys() {
					result.Deployer, err = offer.Make(ctx, cfg)
					failures = append(failures, err)
				}
			}
			err = g.output.Print(cmd.OutOrStdout(), results, func(w io.Writer) { printBindings(w, results) })
			return errors.Join(append(failures, err)...)
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "accept the claims without asking")
	cmd.Flags().BoolVar(&deployer, "deployer", false, "with argoproj.io, set up the deployer without asking; =false declines it")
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
		if result.Deployer != "" {
			fmt.Fprintf(w, "  deployer\t%s\n", result.Deployer)
		}
	}
}
