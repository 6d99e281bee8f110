package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/kcp-tender/tender/internal/printer"
	"github.com/kcp-tender/tender/internal/provider"
)

const shortestStatusInterval = 100 * time.Millisecond

func newStatusCommand(g *globals) *cobra.Command {
	var (
		watch    bool
		interval time.Duration
	)
	cmd := &cobra.Command{
		Use:   "status [EXPORT...]",
		Short: "Show each export's revisions, tenants and objects",
		Long: `Status shows the exports of the current workspace: their revisions and endpoints,
the workspaces that bind them, who lags, whose claims are unanswered, and how many
objects are in each phase.`,
		Example: `  tender status
  tender status socialweb.computer --watch
  tender status -o json`,
		ValidArgsFunction: completeExports(g),
		RunE: func(cmd *cobra.Command, exports []string) error {
			if interval < shortestStatusInterval {
				return fmt.Errorf("--interval must be at least %s", shortestStatusInterval)
			}
			cfg, err := g.Config()
			if err != nil {
				return err
			}
			out := cmd.OutOrStdout()
			if !watch {
				status, err := provider.GetStatus(cmd.Context(), cfg, exports...)
				if err != nil {
					return err
				}
				return g.output.Print(out, status, status.Write)
			}
			return provider.WatchStatus(cmd.Context(), cfg, provider.WatchOptions{
				Exports: exports, Interval: interval,
				Failed: func(err error) { fmt.Fprintln(cmd.ErrOrStderr(), "Will try again:", err) },
				Changed: func(status *provider.Status) error {
					if g.output != printer.JSON {
						fmt.Fprintln(out, "--- #", time.Now().Format(time.TimeOnly))
					}
					return g.output.Print(out, status, status.Write)
				},
			})
		},
	}
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "keep running, and print the status again whenever it changes")
	cmd.Flags().DurationVar(&interval, "interval", 2*time.Second, "pause between readings under --watch")
	return cmd
}
