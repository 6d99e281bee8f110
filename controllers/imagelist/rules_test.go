package imagelist

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/kcp-tender/tender/apis/eraser/v1"
)

// A world is one workspace, in which steps take effect at once.
type world struct {
	list   *api.ImageList
	hosts  []*api.ImageHost
	now    time.Time
	writes int
}

func newWorld(hosts ...string) *world {
	w := &world{now: time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC), list: &api.ImageList{
		ObjectMeta: metav1.ObjectMeta{UID: "first", Generation: 1}, Spec: api.ImageListSpec{Images: []string{"*"}},
	}}
	for _, name := range hosts {
		w.hosts = append(w.hosts, &api.ImageHost{ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
	return w
}

// settle takes steps, one write at a time as if the controller crashed after each, and returns the wait.
func (w *world) settle() time.Duration {
	for ; ; w.writes++ {
		switch next := advance(w.list, w.hosts, w.now); {
		case next.list != nil:
			w.list = next.list
		case len(next.hosts) > 0:
			w.hosts[slices.IndexFunc(w.hosts, func(h *api.ImageHost) bool { return h.Name == next.hosts[0].Name })] = next.hosts[0]
		default:
			return next.wait
		}
	}
}

func (w *world) answer(host int) {
	w.hosts[host] = conclude(w.hosts[host], w.hosts[host].Status.Order.RunID, api.Succeeded, "", w.now)
	w.settle()
}

func (w *world) result() []int64 {
	s := w.list.Status
	return []int64{s.ObservedGeneration, s.Success, s.Failed, s.Skipped}
}

func TestARunEndsWhenEveryHostHasAnsweredOrTimedOut(t *testing.T) {
	w := newWorld("quick", "silent", "windows")
	w.hosts[2].Labels = map[string]string{"kubernetes.io/os": "windows"}
	wait := w.settle()
	require.Equal(t, 301*time.Second, wait)
	w.answer(0)
	require.Zero(t, w.list.Status, "nothing is written before the end")

	w.now = w.now.Add(wait)
	require.Zero(t, w.settle())
	require.Equal(t, []int64{1, 1, 1, 1}, w.result())
	require.Contains(t, w.list.Status.Message, "silent failed: no answer within 5m0s")
	require.Equal(t, 5, w.writes, "two orders, a skip, a time-out and the result")

	w.hosts = append(w.hosts, &api.ImageHost{})
	w.settle()
	require.Equal(t, 5, w.writes, "a run happens once, whoever joins later")
}

func TestRunsNeverOverlap(t *testing.T) {
	w := newWorld("a", "b")
	w.settle()
	w.answer(0)
	w.list.Generation = 3
	w.settle()
	require.Nil(t, w.hosts[0].Status.Order, "the next run waits for b")

	w.answer(1)
	require.Equal(t, []int64{1, 2, 0, 0}, w.result())
	require.EqualValues(t, 3, w.hosts[0].Status.Order.Generation)
	w.answer(0)
	w.hosts = w.hosts[:1]
	w.settle()
	require.Equal(t, []int64{3, 1, 0, 0}, w.result(), "the numbers are replaced, and a deleted host is not waited for")
}

func TestDeletingTheListWithdrawsItsOrders(t *testing.T) {
	w := newWorld("a")
	w.settle()
	w.list.UID = "second"
	w.settle()
	require.EqualValues(t, "second", w.hosts[0].Status.Order.ListUID)
	w.list = nil
	w.settle()
	require.Nil(t, w.hosts[0].Status.Order)
	require.Contains(t, w.hosts[0].Status.LastRun.Message, "was deleted")
}

func TestAnOrderDatedAheadHoldsNothingUp(t *testing.T) {
	w := newWorld("a")
	w.settle()
	w.hosts[0].Status.Order.GivenAt.Time = w.now.AddDate(1, 0, 0)
	w.settle()
	require.Equal(t, []int64{1, 0, 1, 0}, w.result())
}

func TestASpecThatCannotRunReachesNoHost(t *testing.T) {
	for want, spec := range map[string]api.ImageListSpec{
		"the limit is 1000":     {Images: make([]string, api.MaxEntries+1)},
		"spec.images[1] is":     {Images: []string{"a", strings.Repeat("a", api.MaxEntryLength+1)}},
		"not a label selector":  {HostFilter: &api.HostFilter{Selectors: []string{"zone: a"}}},
		"would match every hos": {HostFilter: &api.HostFilter{Selectors: []string{" "}}},
	} {
		w := newWorld("a")
		w.list.Spec = spec
		w.settle()
		require.Equal(t, []int64{1, 0, 1, 0}, w.result())
		require.Contains(t, w.list.Status.Message, want)
		require.Zero(t, w.hosts[0].Status)
	}
	w := newWorld()
	w.settle()
	require.Contains(t, w.list.Status.Message, "No ImageHost")
}

func TestFilters(t *testing.T) {
	hosts := []map[string]string{{}, {api.FilterLabel: ""}, {"kubernetes.io/os": "windows"}, {"zone": "a"}}
	for _, c := range []struct {
		filter  *api.HostFilter
		skipped []bool
	}{
		{nil, []bool{false, true, true, false}},
		{&api.HostFilter{Selectors: []string{"zone in (a,b)"}}, []bool{false, true, false, true}},
		{&api.HostFilter{Type: api.FilterInclude}, []bool{true, false, true, true}},
		{&api.HostFilter{Type: api.FilterInclude, Selectors: []string{"zone=b", "zone=a"}}, []bool{true, false, true, false}},
	} {
		filter, err := check(api.ImageListSpec{HostFilter: c.filter})
		require.NoError(t, err)
		for i, labels := range hosts {
			require.Equal(t, c.skipped[i], filter.skips(labels) != "", "%+v on %v", c.filter, labels)
		}
	}
}
