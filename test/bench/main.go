// Command bench measures Tender on a real kcp, on loopback, and compares each
// figure with its target. docs/performance.md gives the methods.
//
//	make bench BENCHFLAGS='-only runtime -workspaces 50'
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kcp-tender/tender/test/framework"
)

// A group measures figures that share a workload.
type group struct {
	name string
	// figures are those that run records. Any that it does not reach are reported as not measured.
	figures []figure
	// limit bounds run, with the workspaces and objects that it is the first to need.
	limit time.Duration
	run   func(context.Context, *bench) error
}

// options are the flags that all groups share.
type options struct {
	only, output, profiles, kubeconfig string
	markdown                           bool
	workspaces                         int
}

func main() {
	var o options
	groups := allGroups(flag.CommandLine)
	flag.StringVar(&o.only, "only", "", "groups to run, with commas between: "+strings.Join(names(groups), ", ")+" (default all)")
	flag.StringVar(&o.output, "output", "bin/bench.json", "`file` for the figures, written after each group")
	flag.StringVar(&o.profiles, "profile", "", "`folder` in which to keep CPU and heap profiles, and logs")
	flag.StringVar(&o.kubeconfig, "kubeconfig", "", "an administrator's kubeconfig `file` for a running kcp (default: start one)")
	flag.BoolVar(&o.markdown, "markdown", false, "print the table as Markdown")
	flag.IntVar(&o.workspaces, "workspaces", 500, "tenant workspaces")
	show := flag.Bool("show", false, "measure nothing, and print the figures that -output holds")
	flag.Parse()
	log.SetLogger(logr.Discard())

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	var err error
	if *show {
		err = showStored(o)
	} else {
		err = errors.Join(measure(ctx, o, groups), framework.Close())
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// measure fails if a figure could not be measured. A missed target is a result, not a failure.
func measure(ctx context.Context, o options, groups []group) error {
	groups, err := choose(groups, o.only)
	if err != nil {
		return err
	}
	b, err := newBench(ctx, o)
	if err != nil {
		return err
	}
	defer b.close()
	var faults []error
	for _, g := range groups {
		if err := b.runGroup(ctx, g); err != nil {
			progress("%s failed: %v", g.name, err)
			faults = append(faults, fmt.Errorf("%s: %w", g.name, err))
		}
		faults = append(faults, writeRows(o.output, b.rows))
	}
	progress("done, on %s", hardware())
	return errors.Join(append(faults, printRows(os.Stdout, b.rows, o.markdown))...)
}

func (b *bench) runGroup(ctx context.Context, g group) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
		for _, f := range g.figures {
			if !slices.ContainsFunc(b.rows, func(r row) bool { return r.Figure == f.name }) {
				b.record(f, false, "not measured")
			}
		}
	}()
	if err := ctx.Err(); err != nil {
		return err
	}
	progress("group %s", g.name)
	ctx, cancel := context.WithTimeout(ctx, g.limit)
	defer cancel()
	return g.run(ctx, b)
}

func names(groups []group) []string {
	var all []string
	for _, g := range groups {
		all = append(all, g.name)
	}
	return all
}

func choose(groups []group, only string) ([]group, error) {
	if only == "" {
		return groups, nil
	}
	wanted := strings.Split(only, ",")
	for _, name := range wanted {
		if !slices.Contains(names(groups), name) {
			return nil, fmt.Errorf("-only: there is no group %q; choose from %s", name, strings.Join(names(groups), ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(groups), func(g group) bool { return !slices.Contains(wanted, g.name) }), nil
}

var began = time.Now()

func progress(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "%7s  %s\n", time.Since(began).Round(time.Second), fmt.Sprintf(format, args...))
}
