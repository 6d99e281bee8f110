package provider

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kcp-tender/tender/internal/binding"
	"github.com/kcp-tender/tender/internal/provider"
	"github.com/kcp-tender/tender/test/framework"
)

const (
	widgets1 = "v1-1.widgets.example.com"
	widgets2 = "v1-2.widgets.example.com"
	widgets3 = "v1-3.widgets.example.com"
	gadgets1 = "v1-1.gadgets.example.com"
)

func served(t testing.TB, ws *framework.Workspace) []string {
	t.Helper()
	return exportOf(t, ws, shop).Spec.LatestResourceSchemas
}

func TestPublishNamesEachHarmedObjectAndStops(t *testing.T) {
	t.Parallel()
	ws := framework.NewWorkspace(t)
	require.Contains(t, publish(t, ws, crd("Widget", size, color)).Succeeds(t), widgets1+": new")
	require.Contains(t, publish(t, ws, crd("Widget", color, size)).Succeeds(t), shop+" is unchanged")
	alice, bob := newTenant(t, ws, shop), newTenant(t, ws, shop)
	store(t, alice, widget("same", fields{"size": int64(99)}), widget("fine", fields{"size": int64(1)}))
	store(t, bob, widget("same", fields{"color": "red"}))
	before := exportOf(t, ws, shop)

	narrow := crd("Gadget", size) + crd("Widget", smallSize)
	for _, flags := range [][]string{nil, {"--dry-run"}, {"--allow-breaking"}} {
		refused := publish(t, ws, narrow, flags...)
		refused.Fails(t, "2 stored objects", "--force")
		require.Contains(t, refused.Stdout, "tried 3 stored objects: 2 harmed")
		require.Contains(t, refused.Stdout, alice.Path.String()+" same: would be refused: .spec.size")
		require.Contains(t, refused.Stdout, bob.Path.String()+" same: would lose .spec.color")
	}
	report := decode[provider.Change](t, publish(t, ws, crd("Widget", size), "-o", "json").Stdout)
	require.Len(t, report.Resources[0].Harmed, 1)
	require.Equal(t, bob.Cluster.String(), report.Resources[0].Harmed[0].Cluster)
	require.Equal(t, []string{".spec.color"}, report.Resources[0].Harmed[0].Lost)

	publish(t, ws, strings.Replace(crd("Widget", size, color), "scope: Cluster", "scope: Namespaced", 1), "--allow-breaking").Fails(t, "3 stored objects")
	publish(t, ws, crd("Widget", "size: {type: integer, maximum: 100}", color)).Fails(t, "1 breaking change", "--allow-breaking")
	publish(t, ws, "kind: [").Fails(t, "api.yaml")
	publish(t, ws, crd("Widget", size, color), "--export", "Not A Name").Fails(t, "--export")
	require.Contains(t, publish(t, ws, narrow, "--dry-run", "--force").Succeeds(t), "nothing was changed")
	require.Equal(t, before.ResourceVersion, exportOf(t, ws, shop).ResourceVersion)
	require.Equal(t, []string{widgets1}, schemaNames(t, ws))

	require.Contains(t, publish(t, ws, narrow, "--force").Succeeds(t), "up to date in 2 of 2 bindings")
	require.Equal(t, []string{widgets2, gadgets1}, served(t, ws))
	framework.Eventually(t, "the new bound holds", func(ctx context.Context) error {
		if err := bob.Client.Create(ctx, widget("large", fields{"size": int64(11)}), client.DryRunAll); !apierrors.IsInvalid(err) {
			return fmt.Errorf("got %w", cmp.Or(err, errors.New("no error")))
		}
		return nil
	})
	// What was forced once does not block a harmless change.
	publish(t, ws, crd("Widget", smallSize, weight), "--dry-run").Succeeds(t)
}

func TestPublishNamesBindingsThatLag(t *testing.T) {
	t.Parallel()
	ws := framework.NewWorkspace(t)
	publish(t, ws, crd("Widget", size)).Succeeds(t)
	publish(t, ws, strings.ReplaceAll(crd("Gadget", size), "gadgets", "gizmos"), "--export", "rival").Succeeds(t)
	newTenant(t, ws, shop)
	laggard := newTenant(t, ws, shop)
	_, err := binding.Bind(patient(t), laggard.Config, binding.Reference{Path: ws.Path, Export: "rival"}, nil)
	require.NoError(t, err)

	result := publish(t, ws, crd("Gadget", size))
	require.Contains(t, result.Succeeds(t), "up to date in 1 of 2 bindings")
	require.Contains(t, result.Stdout, laggard.Path.String()+" lags: lacks gadgets.example.com; NamingConflicts")
	require.Contains(t, result.Stderr, "1 of 2 bindings up to date")
	require.Regexp(t, laggard.Path.String()+` .* lags: lacks gadgets`, ws.Tender(t, "status", shop).Succeeds(t))
}

func publishOptions(t testing.TB, source string) provider.PublishOptions {
	return provider.PublishOptions{Export: shop, Schemas: imported(t, source)}
}

func writesExport(r *http.Request) bool {
	return r.Method != http.MethodGet && strings.Contains(r.URL.Path, "/apiexports")
}

// race publishes all the sources at once. None writes the export until each has read it and is about to.
func race(t *testing.T, cfg *rest.Config, force bool, sources ...string) []error {
	var arrived, done sync.WaitGroup
	arrived.Add(len(sources))
	errs := make([]error, len(sources))
	for i, source := range sources {
		opts, ctx, arrive := publishOptions(t, source), patient(t), sync.OnceFunc(arrived.Done)
		opts.Force = force
		done.Go(func() {
			defer arrive()
			_, errs[i] = provider.Publish(ctx, intercepted(cfg, func(r *http.Request) error {
				if writesExport(r) {
					arrive()
					arrived.Wait()
				}
				return nil
			}), opts)
		})
	}
	done.Wait()
	return errs
}

func TestPublishesAtOnceLoseNothing(t *testing.T) {
	t.Parallel()
	ws := framework.NewWorkspace(t)
	require.NoError(t, errors.Join(race(t, ws.Config, false, crd("Widget", size), crd("Gadget", size))...))
	require.ElementsMatch(t, []string{widgets1, gadgets1}, served(t, ws))

	claim, err := provider.ParseClaim("configmaps")
	require.NoError(t, err)
	edit(t, ws, &apisv1alpha1.APIExport{ObjectMeta: named(shop)}, func(e *apisv1alpha1.APIExport) { e.Spec.PermissionClaims = append(e.Spec.PermissionClaims, claim) })
	require.NoError(t, errors.Join(race(t, ws.Config, false, crd("Widget", size, color), crd("Widget", size, color), crd("Gadget", size, color))...))
	require.ElementsMatch(t, []string{widgets2, "v1-2.gadgets.example.com"}, served(t, ws))
	require.Len(t, schemaNames(t, ws), 4, "the same change, published twice, is one revision")
	require.Equal(t, []apisv1alpha1.PermissionClaim{claim}, exportOf(t, ws, shop).Spec.PermissionClaims)

	// Two changes to one kind cannot both be served, so one publisher must be told, even under --force.
	sources := []string{crd("Widget", size, color, weight), crd("Widget", size, color, "depth: {type: integer}")}
	errs := race(t, ws.Config, true, sources...)
	winner := slices.Index(errs, nil)
	require.NotEqual(t, -1, winner, "%v", errs)
	require.ErrorIs(t, errs[1-winner], provider.ErrOvertaken)
	require.Contains(t, publish(t, ws, sources[winner]).Succeeds(t), "is unchanged")
}

func TestAFailedPublishLeavesTheExportAsItWas(t *testing.T) {
	t.Parallel()
	ws := framework.NewWorkspace(t)
	publish(t, ws, crd("Widget", size)).Succeeds(t)
	store(t, newTenant(t, ws, shop), widget("one", nil))
	before := exportOf(t, ws, shop)

	cut := errors.New("the connection was cut")
	var schemasWritten atomic.Int32
	for _, fails := range []func(*http.Request) bool{
		func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/apibindings") },
		func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/widgets") },
		func(r *http.Request) bool {
			return r.Method == http.MethodPost && r.URL.Query().Get("dryRun") == "" && schemasWritten.Add(1) == 2
		},
		writesExport,
	} {
		opts := publishOptions(t, crd("Gadget", size)+crd("Widget", size, color))
		opts.Force = true
		_, err := provider.Publish(patient(t), intercepted(ws.Config, func(r *http.Request) error {
			if fails(r) {
				return cut
			}
			return nil
		}), opts)
		require.ErrorIs(t, err, cut)
		require.Equal(t, before.ResourceVersion, exportOf(t, ws, shop).ResourceVersion)
	}
	publish(t, ws, crd("Widget", size, weight), "--claim", "things.nowhere.example.com").Fails(t, "identityHash")
	require.Equal(t, before.ResourceVersion, exportOf(t, ws, shop).ResourceVersion)

	// The failures left revision 2 behind. Nobody was served it, so a rollback passes over it.
	publish(t, ws, crd("Widget", size, weight), "--wait", "1ms").Succeeds(t)
	require.Equal(t, []string{widgets3}, served(t, ws))
	require.Contains(t, ws.Tender(t, "rollback", "--export", shop, "--dry-run").Succeeds(t), widgets1+": replaces "+widgets3)
}

// countPages returns a copy of cfg that counts its wildcard lists of widgets.
func countPages(cfg *rest.Config, pages *atomic.Int32) *rest.Config {
	return intercepted(cfg, func(r *http.Request) error {
		if strings.HasSuffix(r.URL.Path, "/clusters/*/apis/example.com/v1/widgets") {
			pages.Add(1)
		}
		return nil
	})
}

func TestStoredObjectsAreReadInPagesAcrossWorkspaces(t *testing.T) {
	t.Parallel()
	ws := framework.NewWorkspace(t)
	publish(t, ws, crd("Widget", size, color)).Succeeds(t)
	// With 250 to a page, the second page starts inside the second workspace, among names that the first has too.
	storeWidgets(t, newTenant(t, ws, shop), 0, 130)
	storeWidgets(t, newTenant(t, ws, shop), 0, 130)

	var pages atomic.Int32
	change, err := provider.Publish(patient(t), countPages(ws.Config, &pages), publishOptions(t, crd("Widget", size)))
	require.ErrorIs(t, err, provider.ErrUnsafe)
	require.EqualValues(t, 2, pages.Load())
	require.Equal(t, 260, change.Resources[0].Tried)
	distinct := map[string]bool{}
	for _, harm := range change.Resources[0].Harmed {
		distinct[harm.Cluster+"/"+harm.Name] = true
	}
	require.Len(t, distinct, 260)
}

func TestRollback(t *testing.T) {
	t.Parallel()
	ws := framework.NewWorkspace(t)
	rollback := func(args ...string) framework.Result {
		return ws.Tender(t, append([]string{"rollback", "--export", shop}, args...)...)
	}
	rollback().Fails(t, "has no export")
	publish(t, ws, crd("Widget", size)+crd("Gadget", size)).Succeeds(t)
	rollback().Fails(t, "no recorded change")
	publish(t, ws, crd("Widget", size, color)).Succeeds(t)
	publish(t, ws, crd("Widget", size, color, weight)+crd("Gadget", size, color)).Succeeds(t)
	tenant := newTenant(t, ws, shop)
	store(t, tenant, widget("red", fields{"color": "red"}))

	rollback("--to", "1").Fails(t, "name one of the resources", "widgets.example.com")
	rollback("widgets", "--to", "7").Fails(t, widgets1, widgets3)
	refused := rollback("widgets", "--to", "1")
	refused.Fails(t, "1 stored object")
	require.Contains(t, refused.Stdout, "red: would lose .spec.color")

	require.Contains(t, rollback().Succeeds(t), "up to date in 1 of 1 binding")
	require.ElementsMatch(t, []string{widgets2, gadgets1}, served(t, ws))
	require.Equal(t, fields{"color": "red"}, get(t, tenant, widget("red", nil)).Object["spec"])
	rollback("--to", widgets3).Fails(t, "later than the served")

	rollback().Fails(t, "1 stored object")
	rollback("--force", "--wait", "1ms").Succeeds(t)
	require.ElementsMatch(t, []string{widgets1, gadgets1}, served(t, ws))
	rollback().Fails(t, "no recorded change")
	require.Contains(t, publish(t, ws, crd("Widget", size, "depth: {type: integer}"), "--dry-run").Succeeds(t), "v1-4.widgets.example.com: replaces "+widgets1)
}
