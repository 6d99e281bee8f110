package appcli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/argo/compare"
	"github.com/kcp-tender/tender/internal/argo/manifests"
	"github.com/kcp-tender/tender/internal/argo/project"
	"github.com/kcp-tender/tender/internal/argo/secrets"
	"github.com/kcp-tender/tender/internal/delivery/render"
	"github.com/kcp-tender/tender/internal/delivery/source"
	"github.com/kcp-tender/tender/internal/delivery/target"
	"github.com/kcp-tender/tender/internal/egress"
	"github.com/kcp-tender/tender/internal/poll"
	"github.com/kcp-tender/tender/internal/text"
)

// DiffOptions say what to compare with.
type DiffOptions struct {
	// Revisions has one entry for each source, or none.
	Revisions []string
	// EgressAllow opens ranges of addresses that are not public. Whoever may edit the Application chooses where requests go.
	EgressAllow []string
	// Route may replace the system's resolver and dialer.
	Route egress.Options
}

// Change is what a sync would do to one resource.
type Change struct {
	Group     string `json:"group"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// Action is create, update or prune.
	Action string `json:"action"`
	// Diff is a unified diff from the live object to the desired one, with a Secret's values masked.
	Diff string `json:"diff"`
}

// Changes are all that a sync would do.
type Changes []Change

// Write writes each diff under the name of its resource.
func (changes Changes) Write(w io.Writer) {
	for _, c := range changes {
		row(w, fmt.Sprintf("===== %s (%s)", target.Key{Group: c.Group, Kind: c.Kind, Namespace: c.Namespace, Name: c.Name}, c.Action))
		fmt.Fprint(w, c.Diff)
	}
}

// Diff fetches and renders an Application's sources on this machine, and compares them with its destination. It changes nothing.
func (w *Workspace) Diff(ctx context.Context, app *argov1.Application, options DiffOptions) (_ Changes, err error) {
	guard, err := w.guard(options.EgressAllow, options.Route)
	if err != nil {
		return nil, err
	}
	sources, err := source.New(source.Options{Guard: guard})
	if err != nil {
		return nil, err
	}
	defer sources.Close()
	targets := target.New(target.Options{Egress: guard, Home: w.config})
	defer targets.Close()
	var withheld sync.Map
	withhold := func(what string) { withheld.Store(what, nil) }
	defer func() { err = advise(err, &withheld) }()

	rules, err := project.Find(w.projects(ctx, withhold), app.Namespace, app.Spec.Project)
	if err != nil {
		return nil, err
	}
	loader := manifests.Loader{Sources: sources, Renderer: render.New(render.Limits{}), Secrets: secrets.Direct(w.client, withhold)}
	site, err := compare.Open(ctx, app, rules, loader, func(cluster secrets.Cluster) (*target.Target, error) {
		if cluster.Server == argov1.KubernetesInternalAPIServerAddr {
			return targets.Direct(w.config)
		}
		return targets.Get("", cluster.Credentials)
	})
	if err == nil {
		err = site.Validate(ctx)
	}
	if err != nil {
		return nil, err
	}
	return diff(ctx, site, options.Revisions)
}

func diff(ctx context.Context, site *compare.Site, revisions []string) (Changes, error) {
	version, err := chooseVersion(site.App, revisions, nil)
	if err != nil {
		return nil, err
	}
	if err := awaitAnswer(ctx, site.Target); err != nil {
		return nil, err
	}
	desired, err := site.Load(ctx, version, manifests.Freshness{Since: time.Now()})
	if err != nil {
		return nil, err
	}
	live, err := site.Target.Follow(ctx, "diff", site.Interest(desired.Resources, compare.RememberedKinds(&site.App.Status)), func() {})
	if err != nil {
		return nil, err
	}
	resources, err := site.Rules().Match(desired.Resources, live.Objects)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(resources, func(a, b compare.Resource) int { return compare.OrderKeys(a.Key, b.Key) })
	changes := Changes{}
	for _, r := range resources {
		if !r.IsOutOfSync() {
			continue
		}
		if r.Forbidden != nil {
			return nil, fmt.Errorf("%s: %w", r.Key, r.Forbidden)
		}
		difference, err := site.Rules().Difference(r)
		if err != nil {
			return nil, err
		}
		change := Change{r.Group, r.Kind, r.Namespace, r.Name, "update", difference.Unified()}
		if r.Live == nil {
			change.Action = "create"
		} else if r.Extraneous() {
			change.Action = "prune"
		}
		changes = append(changes, change)
	}
	return changes, nil
}

// awaitAnswer gives a slow destination more time than a controller, which can come back later, would.
func awaitAnswer(ctx context.Context, destination *target.Target) error {
	return poll.Retry(wait.Backoff{Duration: time.Second, Steps: 5}, target.IsUnreachable, func() error {
		_, err := destination.Resource(ctx, corev1.SchemeGroupVersion.WithKind("Namespace"))
		return target.Plain(err)
	})
}

func (w *Workspace) projects(ctx context.Context, withhold func(string)) project.Lookup {
	return func(namespace, name string) (*argov1.AppProject, error) {
		found := &argov1.AppProject{}
		switch err := w.client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, found); {
		case apierrors.IsForbidden(err):
			withhold("the AppProjects in " + namespace)
			return nil, nil
		case err != nil:
			return nil, client.IgnoreNotFound(err)
		}
		return found, nil
	}
}

// guard opens loopback if kcp itself is there, as it is under `tender dev`.
func (w *Workspace) guard(allow []string, route egress.Options) (*egress.Guard, error) {
	if server, err := url.Parse(w.config.Host); err == nil {
		if address, err := netip.ParseAddr(server.Hostname()); server.Hostname() == "localhost" || err == nil && address.IsLoopback() {
			allow = append(slices.Clone(allow), "loopback")
		}
	}
	ranges, err := egress.ParseAllow(allow)
	if err != nil {
		return nil, fmt.Errorf("--egress-allow: %w", err)
	}
	return egress.New(egress.Options{Allow: ranges, Resolver: route.Resolver, Dialer: route.Dialer}), nil
}

// advise makes an error safe to print, and adds what the user can do about it.
func advise(err error, withheld *sync.Map) error {
	if err == nil {
		return nil
	}
	message := text.Clean(err.Error(), 4*text.MessageLimit)
	if egress.IsRefused(err) {
		message += "; if you trust that address, open it with --egress-allow"
	}
	var unread []string
	for what := range withheld.Range {
		unread = append(unread, fmt.Sprint(what))
	}
	if slices.Sort(unread); len(unread) > 0 {
		message += " (you may not read " + strings.Join(unread, ", nor ") + ")"
	}
	return errors.New(message)
}
