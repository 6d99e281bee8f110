package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/kcp-tender/tender/controllers"
	"github.com/kcp-tender/tender/internal/sandbox"
	"github.com/kcp-tender/tender/internal/service"
)

func sandboxCommands(g *globals) []*cobra.Command {
	options := sandbox.Options{Serve: func(ctx context.Context, options service.Options) error {
		return service.Run(ctx, options, controllers.Exports)
	}}
	var noDemo bool
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run Tender on a local kcp and a local market",
		Long: `Run a real kcp, the controllers and a small market on this machine, all on
loopback. The tenants alice and bob are bound to every export, and each has a
Bidder that answers the market's RFPs.

After a line that starts with "Ready", a demo takes Bids through their life. The
sandbox then stays up until Ctrl-C. Its folder keeps everything for the next start.`,
		Example: `  tender dev
  tender dev --no-demo --dir /tmp/sandbox
  tender dev --shards 2 --dir .tender-sharded`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("shards") && options.Shards == 0 {
				return sandbox.ErrShards
			}
			options.Demo, options.Out, options.Progress = !noDemo, cmd.OutOrStdout(), cmd.ErrOrStderr()
			return sandbox.Run(cmd.Context(), options)
		},
	}
	cmd.PersistentFlags().StringVar(&options.Dir, "dir", sandbox.DefaultDir, "folder that holds the sandbox")
	flags := cmd.Flags()
	flags.BoolVar(&noDemo, "no-demo", false, "skip the demo")
	flags.StringVar(&options.KCP, "kcp", "", "kcp binary (default $TENDER_KCP, then PATH, then one that is built once)")
	flags.IntVar(&options.Shards, "shards", 0, "number of kcp shards, fixed at a folder's first start (default 1)")
	cobra.CheckErr(cmd.MarkPersistentFlagDirname("dir"))
	cmd.AddCommand(newDevRFPCommand(g, &options.Dir), newDevEndCommand(g, &options.Dir))
	return []*cobra.Command{cmd}
}

func newDevRFPCommand(g *globals, dir *string) *cobra.Command {
	var order sandbox.Order
	cmd := &cobra.Command{
		Use:   "rfp",
		Short: "Post RFPs as the running sandbox's requester",
		Long: `Post requests for proposal (RFPs) in the running sandbox, and tell every Bidder.
When an RFP's window closes, the requester accepts the first bid that arrived. If
none has, it accepts the first to arrive within an hour.

With --by-hand no Bidder is told. The command prints a Bid for the RFP and returns
at once; apply it as either tenant, and it wins.`,
		Example: `  tender dev rfp
  tender dev rfp --count 20 --cpus 8 --memory 16G
  tender dev rfp --by-hand | kubectl apply -f -`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			outcomes, err := sandbox.PostRFPs(cmd.Context(), *dir, order)
			if err != nil {
				return err
			}
			if order.ByHand {
				return outcomes.PrintBids(cmd.OutOrStdout(), g.output)
			}
			return g.output.Print(cmd.OutOrStdout(), outcomes, outcomes.PrintTable)
		},
	}
	flags := cmd.Flags()
	flags.IntVar(&order.Count, "count", 1, fmt.Sprintf("number of RFPs, up to %d", sandbox.MaxRFPs))
	flags.BoolVar(&order.ByHand, "by-hand", false, "tell no Bidder, and print a Bid to apply")
	flags.DurationVar(&order.Window, "window", 3*time.Second, "how long bids are collected")
	flags.Int64Var(&order.CPUs, "cpus", 2, "CPUs of the machine that is asked for")
	flags.StringVar(&order.Memory, "memory", "4G", "memory of the machine that is asked for")
	cmd.MarkFlagsMutuallyExclusive("by-hand", "window")
	return cmd
}

func newDevEndCommand(g *globals, dir *string) *cobra.Command {
	return &cobra.Command{
		Use:   "end BID|RFP",
		Short: "End a contract as the running sandbox's requester",
		Long: `Have the sandbox's requester end the contract of a won Bid, which is named by
itself or by its RFP's URI. Tender then deletes the ComputeVM, and the Bid's TTL starts.`,
		Example: `  tender dev end by-hand-3mdxk2ovrps2a`,
		Args:    cobra.ExactArgs(1),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
			names, err := sandbox.Contracts(cmd.Context(), *dir)
			if err != nil || len(args) > 0 {
				names = nil
			}
			return names, cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			ended, err := sandbox.EndContract(cmd.Context(), *dir, args[0])
			if err != nil {
				return err
			}
			return g.output.Print(cmd.OutOrStdout(), ended, func(w io.Writer) {
				fmt.Fprintf(w, "Ended the contract of %s's Bid %s\n", ended.Tenant, ended.Bid)
			})
		},
	}
}
