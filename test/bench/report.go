package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"text/tabwriter"

	"github.com/prometheus/procfs"
)

// A figure is something to measure, and what it must reach.
type figure struct{ name, target string }

// A row is one figure of one run. Measured names the sizes that were used.
type row struct {
	Figure   string `json:"figure"`
	Measured string `json:"measured"`
	Target   string `json:"target"`
	Met      bool   `json:"met"`
}

// record adds a figure to the report.
func (b *bench) record(f figure, met bool, format string, args ...any) {
	r := row{Figure: f.name, Measured: fmt.Sprintf(format, args...), Target: f.target, Met: met}
	b.rows = append(b.rows, r)
	progress("%s: %s (met: %s)", r.Figure, r.Measured, r.verdict())
}

func (r row) verdict() string {
	if r.Met {
		return "yes"
	}
	return "no"
}

func writeRows(path string, rows []row) error {
	data, err := json.MarshalIndent(rows, "", "  ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	return os.WriteFile(path, append(data, '\n'), 0o600)
}

func showStored(o options) error {
	data, err := os.ReadFile(o.output)
	if err != nil {
		return fmt.Errorf("%w; run make bench first", err)
	}
	var rows []row
	if err := json.Unmarshal(data, &rows); err != nil {
		return fmt.Errorf("%s: %w", o.output, err)
	}
	return printRows(os.Stdout, rows, o.markdown)
}

func printRows(out io.Writer, rows []row, markdown bool) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	heading, line := "FIGURE\tMEASURED\tTARGET\tMET\n", "%s\t%s\t%s\t%s\n"
	if markdown {
		heading, line = "| Figure | Measured | Target | Met |\n|---|---|---|---|\n", "| %s | %s | %s | %s |\n"
	}
	fmt.Fprint(table, heading)
	for _, r := range rows {
		fmt.Fprintf(table, line, r.Figure, r.Measured, r.Target, r.verdict())
	}
	return table.Flush()
}

func hardware() string {
	parts := []string{fmt.Sprintf("%d cores", runtime.NumCPU())}
	if fs, err := procfs.NewDefaultFS(); err == nil {
		if cpus, err := fs.CPUInfo(); err == nil && len(cpus) > 0 {
			parts[0] += " of " + cpus[0].ModelName
		}
		if memory, err := fs.Meminfo(); err == nil && memory.MemTotalBytes != nil {
			parts = append(parts, fmt.Sprintf("%.0f GiB", float64(*memory.MemTotalBytes)/(1<<30)))
		}
	}
	return strings.Join(append(parts, runtime.GOOS+"/"+runtime.GOARCH, runtime.Version()), ", ")
}
