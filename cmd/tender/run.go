package main

import (
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kcp-tender/tender/controllers"
	"github.com/kcp-tender/tender/internal/service"
)

// gcPercent is below Go's default because the heap is mostly caches, and the process mostly waits for kcp.
const gcPercent = 50

func newRunCommand(g *globals) *cobra.Command {
	options := service.DefaultOptions()
	var logFormat string
	var verbosity int
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the controllers in every workspace that binds an export",
		Long: `Run the controllers of the exports in a provider workspace, and answer the
market's calls. It needs only the kubeconfig that "tender install" wrote.

Run several for availability: they divide kcp's shards between them, and each
answers calls. Give them all the same --public-url.`,
		Example: `  tender run --kubeconfig tender-controller.kubeconfig --listen :8080 --public-url https://tender.example.com`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if options.Config, err = g.Config(); err != nil {
				return err
			}
			var handler slog.Handler
			level := &slog.HandlerOptions{Level: slog.Level(-verbosity)}
			switch logFormat {
			case "text":
				handler = slog.NewTextHandler(cmd.ErrOrStderr(), level)
			case "json":
				handler = slog.NewJSONHandler(cmd.ErrOrStderr(), level)
			default:
				return fmt.Errorf("--log-format: choose text or json, not %q", logFormat)
			}
			logger := logr.FromSlogHandler(handler)
			klog.SetLogger(logger)
			log.SetLogger(logger)
			if os.Getenv("GOGC") == "" {
				debug.SetGCPercent(gcPercent)
			}
			return service.Run(logr.NewContext(cmd.Context(), logger), options, controllers.Exports)
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&options.Exports, "exports", nil, "exports to serve (default: all)")
	flags.StringVar(&options.ReplicaName, "replica-name", "", "name in the Leases, which no other running replica may have (default: host name and --listen)")
	flags.DurationVar(&options.LeaseDuration, "lease-duration", options.LeaseDuration, "how long other replicas wait for this one when it falls silent")
	flags.StringVar(&options.Listen, "listen", options.Listen, "address for the market's calls")
	flags.StringVar(&options.PublicURL, "public-url", "", "URL at which the market reaches --listen (default: that address)")
	flags.StringVar(&options.TLSCertFile, "tls-cert-file", "", "certificate with which --listen serves HTTPS; read again when it changes")
	flags.StringVar(&options.TLSKeyFile, "tls-key-file", "", "key of --tls-cert-file")
	flags.StringVar(&options.OpsListen, "ops-listen", options.OpsListen, "address for /healthz, /readyz and /metrics; empty for none")
	flags.BoolVar(&options.Pprof, "pprof", false, "serve /debug/pprof on --ops-listen")
	flags.DurationVar(&options.ShutdownDelay, "shutdown-delay", 0, "how long a stopping process still answers calls")
	flags.StringSliceVar(&options.EgressAllow, "egress-allow", nil, `address ranges to open although they are not public: CIDRs or "loopback"`)
	flags.StringVar(&options.Market.PLCURL, "plc-url", options.Market.PLCURL, "directory of did:plc identities")
	flags.StringVar(&options.Market.Firehose, "firehose", "", "subscribeRepos or Jetstream URL from which to take RFPs, accepts and events")
	flags.DurationVar(&options.Market.CleanupTimeout, "cleanup-timeout", options.Market.CleanupTimeout, "how long a deleted Bid may wait for the market")
	flags.IntVar(&options.Market.MaxBids, "max-market-bids", options.Market.MaxBids, "how many Bids the market can cause in one workspace")
	flags.Float64Var(&options.Market.CallRate, "call-rate", options.Market.CallRate, "calls of one method that a Bidder takes in a second; one caller gets half")
	flags.StringVar(&options.Delivery.Dir, "delivery-dir", "", "where to make the private folder for checkouts, which is removed at exit (default: the temporary folder)")
	flags.Var(&options.Delivery.Disk, "delivery-disk", "disk that checkouts of repositories and charts may take")
	flags.Var(&options.Delivery.WorkspaceDisk, "delivery-workspace-disk", "how much of --delivery-disk one workspace may take")
	flags.DurationVar(&options.Delivery.ApplicationPoll, "application-poll", options.Delivery.ApplicationPoll, "how often Applications ask their repositories for news")
	flags.DurationVar(&options.Delivery.ApplicationDeletion, "application-deletion-timeout", options.Delivery.ApplicationDeletion,
		"how long a deleted Application may wait for its hooks and resources")
	flags.StringVar(&logFormat, "log-format", "text", "log format: text or json")
	flags.IntVarP(&verbosity, "verbosity", "v", 0, "log detail, from 0 to 5")
	cobra.CheckErr(cmd.MarkFlagDirname("delivery-dir"))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("log-format",
		cobra.FixedCompletions([]string{"text", "json"}, cobra.ShellCompDirectiveNoFileComp)))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("exports",
		cobra.FixedCompletions(service.Names(controllers.Exports), cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}
