package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/connect"
	"github.com/kcp-tender/tender/internal/trade/inspect"
)

func newBidCheckCommand(g *globals) *cobra.Command {
	var (
		question inspect.Question
		timeout  time.Duration
	)
	cmd := &cobra.Command{
		Use:   "check RFP-URI[#CID]",
		Short: "Show what a Bidder would decide about an RFP, rule by rule",
		Long: `Check judges an RFP as a Bidder would, goes on past a check that fails, and writes
nothing. It exits with 0 whatever the verdict.

It reads the market from this machine, at public HTTPS addresses only; loopback is
open too when kcp itself is there. It logs in, with the Bidder's Secret, only if
the RFP names a policy engine.`,
		Example: `  tender bid check at://did:plc:ewvi7nxzyoun6zhxrhs64oiz/com.publicdomainrelay.temp.market.rfp/3mq4gera4j323
  tender bid check "$RFP" --bidder large -o json`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg, err := g.Config()
			if err != nil {
				return err
			}
			kube, err := connect.Client(cfg, api.AddToScheme)
			if err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
			defer cancel()
			question.RFP, question.Server = args[0], cfg.Host
			finding, err := inspect.Check(ctx, kube, question)
			if err != nil {
				return err
			}
			return g.output.Print(cmd.OutOrStdout(), finding, finding.Write)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&question.Bidder, "bidder", "", "Bidder to ask (default: the workspace's only one)")
	flags.StringVar(&question.PLCURL, "plc-url", "", "directory of did:plc identities (default: the Bidder's status.directory)")
	flags.StringSliceVar(&question.EgressAllow, "egress-allow", nil, `address ranges to open although they are not public: CIDRs or "loopback"`)
	flags.DurationVar(&timeout, "timeout", time.Minute, "how long to wait for kcp and the market")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("bidder", completeTradeNames(g, tradeNamesOf("Bidder"))))
	return cmd
}
