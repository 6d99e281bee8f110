package provider

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	socialweb "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/schema"
	"github.com/kcp-tender/tender/internal/text"
)

// WriteChecks tells a person what would change, and whom it would harm.
func (c *Change) WriteChecks(w io.Writer) {
	fmt.Fprintln(w, "Export", c.Export)
	for _, r := range c.Resources {
		switch {
		case !r.moves():
			fmt.Fprintf(w, "  %s: unchanged\n", r.To)
		case r.From == "":
			fmt.Fprintf(w, "  %s: new\n", r.To)
		default:
			fmt.Fprintf(w, "  %s: replaces %s\n", r.To, r.From)
		}
		writeDifferences(w, r.Differences)
		switch {
		case r.Untried != "":
			fmt.Fprintf(w, "    stored objects could not be tried: %s\n", r.Untried)
		case r.moves() && r.From != "":
			fmt.Fprintf(w, "    tried %s: %d harmed\n", plural(r.Tried, "stored object"), len(r.Harmed))
		}
		for _, harm := range r.Harmed {
			fmt.Fprintf(w, "      %s %s: %s\n", harm.Tenant, text.Message(path.Join(harm.Namespace, harm.Name)), harm.problems())
		}
	}
	if len(c.NewClaims) > 0 {
		fmt.Fprintf(w, "  new claims, for tenants to accept with `tender bind`: %s\n", strings.Join(c.NewClaims, ", "))
	}
}

// maxSafeShown keeps a reworded schema's many safe changes from burying those that matter.
const maxSafeShown = 10

func writeDifferences(w io.Writer, differences []schema.Change) {
	shown := append(schema.Only(schema.Breaking, differences), schema.Only(schema.Warning, differences)...)
	safe := schema.Only(schema.Safe, differences)
	if len(safe) <= maxSafeShown {
		shown, safe = append(shown, safe...), nil
	}
	for _, difference := range shown {
		fmt.Fprintf(w, "    %s\n", difference)
	}
	if len(safe) > 0 {
		fmt.Fprintf(w, "    safe: %d changes, which -o json lists\n", len(safe))
	}
}

func (h Harm) problems() string {
	var problems []string
	if len(h.Refused) > 0 {
		problems = append(problems, "would be refused: "+strings.Join(h.Refused, "; "))
	}
	if len(h.Lost) > 0 {
		problems = append(problems, "would lose "+strings.Join(h.Lost, ", "))
	}
	return strings.Join(problems, "; ")
}

// WriteOutcome tells a person how an applied change ended.
func (c *Change) WriteOutcome(w io.Writer) {
	switch {
	case c.Rollout != nil:
		c.Rollout.write(w, c.Export)
	case c.Applied:
		fmt.Fprintf(w, "%s is updated.\n", c.Export)
	default:
		fmt.Fprintf(w, "%s is unchanged.\n", c.Export)
	}
}

func (r *Rollout) write(w io.Writer, export string) {
	switch {
	case r.Problem != "":
		fmt.Fprintf(w, "%s is served, but its rollout could not be followed (%s): see `tender status`.\n", export, r.Problem)
	case r.Bindings == 0:
		fmt.Fprintf(w, "%s is served, and has no bindings yet.\n", export)
	default:
		fmt.Fprintf(w, "%s is served, and up to date in %d of %s.\n", export, r.Bindings-len(r.Lagging), plural(r.Bindings, "binding"))
	}
	for _, lag := range r.Lagging {
		fmt.Fprintf(w, "  %s lags: %s\n", lag.Tenant, lag.Reason)
	}
}

// WriteOutcome tells a person what is installed and what to do next. kubeconfig is the file written, if any.
func (i *Installation) WriteOutcome(w io.Writer, kubeconfig string) {
	for _, change := range i.Exports {
		change.WriteOutcome(w)
	}
	fmt.Fprintf(w, "\nInstalled in %s.\n", i.Workspace)
	fmt.Fprintf(w, "  May bind:\t%s\n", cmp.Or(strings.Join(i.AllowBind, ", "), "no group yet; add one with --allow-bind"))
	if kubeconfig != "" {
		fmt.Fprintf(w, "  Run the controllers:\ttender run --kubeconfig %s%s\n", kubeconfig, i.runFlags())
	}
	fmt.Fprintf(w, "  Back up the keys:\ttender backup FILE --workspace %s\n", i.Workspace)
}

// runFlags are what `tender run` needs beside the kubeconfig, to serve what was installed.
func (i *Installation) runFlags() (flags string) {
	var names []string
	for _, change := range i.Exports {
		names = append(names, change.Export)
	}
	if catalog, err := BuiltIn(); err != nil || len(names) < len(catalog.Names()) {
		flags = " --exports " + strings.Join(names, ",")
	}
	if slices.Contains(names, socialweb.GroupName) {
		flags += " --listen :8080 --public-url https://YOUR-HOST"
	}
	return flags
}

// Write tells a person what became of one key.
func (r Restored) Write(w io.Writer) {
	fmt.Fprintf(w, "%s: %s\n", r.Name, map[Outcome]string{
		AlreadyThere:    "already has this key",
		KeyRestored:     "key restored",
		AwaitsExport:    "key in place; now install or publish the export",
		ExportRecreated: "export re-created under the restored identity",
	}[r.Outcome])
	if r.DisplacedTo != "" {
		fmt.Fprintf(w, "  the key that was there is kept in Secret %s\n", r.DisplacedTo)
	}
	if r.Rollout != nil {
		r.Rollout.write(w, r.Name)
	}
}

// Write shows the status to a person, as tab-separated tables.
func (s *Status) Write(w io.Writer) {
	if len(s.Exports) == 0 {
		fmt.Fprintf(w, "Workspace %s has no exports. Choose the provider workspace, or run `tender install`.\n", s.Workspace)
	}
	for i, export := range s.Exports {
		if i > 0 {
			fmt.Fprintln(w)
		}
		export.write(w)
	}
}

func (e ExportStatus) write(w io.Writer) {
	fmt.Fprintf(w, "Export %s (identity %s)\n", e.Name, cmp.Or(shortHash(e.IdentityHash), "pending"))
	for _, problem := range e.Problems {
		fmt.Fprintf(w, "  Problem: %s\n", problem)
	}
	for _, url := range e.Endpoints {
		fmt.Fprintf(w, "  Endpoint: %s\n", url)
	}
	fmt.Fprintln(w, "\n  RESOURCE\tREVISION\tOBJECTS\tPHASES")
	for _, r := range e.Resources {
		objects, phases := "?", []string{}
		if r.Objects != nil {
			objects = strconv.Itoa(*r.Objects)
		}
		for _, phase := range slices.Sorted(maps.Keys(r.Phases)) {
			phases = append(phases, fmt.Sprintf("%s %d", phase, r.Phases[phase]))
		}
		revision := strings.TrimSuffix(r.Schema, "."+r.Resource)
		fmt.Fprintf(w, "  %s\t%s\t%s\t%s\n", r.Resource, revision, objects, cmp.Or(strings.Join(phases, ", "), "-"))
	}
	if len(e.Workspaces) == 0 {
		return
	}
	fmt.Fprintln(w, "\n  WORKSPACE\tBINDING\tCLAIMS\tSTATE")
	for _, b := range e.Workspaces {
		fmt.Fprintf(w, "  %s\t%s\t%s\t%s\n", b.Tenant, b.Binding, b.claims(), b.state())
	}
}

func (b BindingStatus) claims() string {
	var open []string
	if len(b.UnansweredClaims) > 0 {
		open = append(open, "unanswered: "+strings.Join(b.UnansweredClaims, ", "))
	}
	if len(b.RejectedClaims) > 0 {
		open = append(open, "rejected: "+strings.Join(b.RejectedClaims, ", "))
	}
	return cmp.Or(strings.Join(open, "; "), "ok")
}

func (b BindingStatus) state() string {
	switch {
	case b.Deleting:
		return "unbinding"
	case b.Lag != "":
		return "lags: " + b.Lag
	}
	return "up to date"
}
