package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/connect"
	"github.com/kcp-tender/tender/internal/trade/inspect"
)

func newBidCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bid",
		Short: "Explain Bids, approve or deny them, and try a Bidder's rules",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	approve := newVerdictCommand(g, api.VerdictAllow, "approved")
	approve.Use, approve.Short = "approve NAME...", "Let Bids that wait for a person be published"
	approve.Long = `Approve sets the verdict of each Bid to allow, and Tender then publishes it.
Bids wait for this when their Bidder's approval is Manual.`
	approve.Example = "  tender bid approve bid-3f2a9c0d5e6b7a8c9d01"

	deny := newVerdictCommand(g, api.VerdictDeny, "denied")
	deny.Use, deny.Short = "deny NAME...", "Fail Bids that are not published yet"
	deny.Long = `Deny sets the verdict of each Bid to deny, which fails it for good.
To withdraw a Bid that is already published, delete it instead.`
	deny.Example = `  tender bid deny bid-3f2a9c0d5e6b7a8c9d01 --message "closed for maintenance"`

	cmd.AddCommand(newBidDescribeCommand(g), approve, deny, newBidCheckCommand(g))
	return cmd
}

func newBidDescribeCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use:   "describe NAME",
		Short: "Show one Bid's timeline, and why it is where it is",
		Long: `Describe shows why a Bid is in its phase, each step that it has taken, what is
due next, and its conditions.`,
		Example: `  tender bid describe bid-3f2a9c0d5e6b7a8c9d01
  tender bid describe my-bid -o json`,
		Args: cobra.ExactArgs(1),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
			if len(args) > 0 {
				return nil, cobra.ShellCompDirectiveNoFileComp
			}
			return completeTradeNames(g, tradeNamesOf("Bid"))(cmd, args, prefix)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			kube, err := tradeClient(g)
			if err != nil {
				return err
			}
			description, err := inspect.Describe(cmd.Context(), kube, args[0])
			if err != nil {
				return err
			}
			return g.output.Print(cmd.OutOrStdout(), description, description.Write)
		},
	}
}

func newVerdictCommand(g *globals, verdict, done string) *cobra.Command {
	var message string
	cmd := &cobra.Command{
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: completeTradeNames(g, inspect.PendingBids),
		RunE: func(cmd *cobra.Command, names []string) error {
			if len(message) > inspect.MaxMessageBytes {
				return fmt.Errorf("--message has %d bytes, and the limit is %d", len(message), inspect.MaxMessageBytes)
			}
			kube, err := tradeClient(g)
			if err != nil {
				return err
			}
			rulings := []inspect.Ruling{}
			var failures []error
			for _, name := range names {
				if ruling, err := inspect.Rule(cmd.Context(), kube, name, verdict, message); err != nil {
					failures = append(failures, err)
				} else {
					rulings = append(rulings, ruling)
				}
			}
			err = g.output.Print(cmd.OutOrStdout(), rulings, func(w io.Writer) {
				for _, ruling := range rulings {
					if ruling.Changed {
						fmt.Fprintln(w, ruling.Name, done)
					} else {
						fmt.Fprintln(w, ruling.Name, "was already", done)
					}
				}
			})
			return errors.Join(append(failures, err)...)
		},
	}
	cmd.Flags().StringVarP(&message, "message", "m", "", "why, for spec.policy.message; the requester may read that of a denial")
	return cmd
}

func tradeClient(g *globals) (client.Client, error) {
	cfg, err := g.Config()
	if err != nil {
		return nil, err
	}
	return connect.Client(cfg, api.AddToScheme)
}

type tradeNames func(context.Context, client.Reader) ([]string, error)

func tradeNamesOf(kind string) tradeNames {
	return func(ctx context.Context, kube client.Reader) ([]string, error) { return inspect.Names(ctx, kube, kind) }
}

// completeTradeNames offers the names that list finds, without those already given.
func completeTradeNames(g *globals, list tradeNames) cobra.CompletionFunc {
	return func(cmd *cobra.Command, given []string, _ string) ([]string, cobra.ShellCompDirective) {
		cfg, err := g.Config()
		if err != nil {
			return nil, cobra.ShellCompDirectiveError
		}
		cfg.Timeout = completionTimeout
		kube, err := connect.Client(cfg, api.AddToScheme)
		if err != nil {
			return nil, cobra.ShellCompDirectiveError
		}
		names, err := list(cmd.Context(), kube)
		if err != nil {
			return nil, cobra.ShellCompDirectiveError
		}
		return slices.DeleteFunc(names, func(name string) bool { return slices.Contains(given, name) }), cobra.ShellCompDirectiveNoFileComp
	}
}
