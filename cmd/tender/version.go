package main

import (
	"fmt"
	"io"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is set by the Makefile. `go install` leaves it empty, and records the module's version instead.
var version string

type versionInfo struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func newVersionCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print Tender's version",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			info := versionInfo{Version: version, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
			if build, ok := debug.ReadBuildInfo(); ok && info.Version == "" {
				info.Version = build.Main.Version
			}
			return g.output.Print(cmd.OutOrStdout(), info, func(w io.Writer) {
				fmt.Fprintf(w, "tender %s (%s, %s)\n", info.Version, info.Go, info.Platform)
			})
		},
	}
}
