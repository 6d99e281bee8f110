package agent

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	runtimev1 "k8s.io/cri-api/pkg/apis/runtime/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	api "github.com/kcp-tender/tender/apis/eraser/v1"
	"github.com/kcp-tender/tender/internal/agent/qemu/qemutest"
	"github.com/kcp-tender/tender/internal/sandbox/cri"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket/fault"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/chaos"
)

const alpine = "docker.io/library/alpine:3.7"

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

func (w tenant) host(name, what string, done func(*api.ImageHost) bool) *api.ImageHost {
	w.t.Helper()
	return framework.WaitFor(w.t, w.Client, &api.ImageHost{ObjectMeta: named(name)}, what, done)
}

func (w tenant) registered(name string) *api.ImageHost {
	w.t.Helper()
	return w.host(name, "a heartbeat", func(h *api.ImageHost) bool { return h.Status.Heartbeat != nil })
}

func (w tenant) report(name string) *api.Report {
	w.t.Helper()
	return w.host(name, "a report", func(h *api.ImageHost) bool { return h.Status.LastRun != nil }).Status.LastRun
}

// imageHost starts an agent on a runtime of its own.
func (w tenant) imageHost(name string, state cri.State, flags ...string) *cri.Runtime {
	runtime := newRuntime(w.t, state)
	w.agent(name, w.account(name, "--images"), append(flags, "--cri-socket", "unix://"+runtime.Socket)...)
	w.registered(name)
	return runtime
}

// set makes spec the ImageList's whole spec.
func (w tenant) set(spec api.ImageListSpec) {
	w.t.Helper()
	data, err := json.Marshal(&api.ImageList{
		TypeMeta: metav1.TypeMeta{APIVersion: api.GroupVersion.String(), Kind: "ImageList"}, ObjectMeta: named(api.ListName), Spec: spec,
	})
	require.NoError(w.t, err)
	list := &api.ImageList{ObjectMeta: named(api.ListName)}
	require.NoError(w.t, w.Client.Patch(w.t.Context(), list, client.RawPatch(types.ApplyPatchType, data), client.FieldOwner("test")))
}

// result waits for the run of the current spec, and requires its numbers.
func (w tenant) result(success, failed, skipped int64) api.ImageListStatus {
	w.t.Helper()
	status := framework.WaitFor(w.t, w.Client, &api.ImageList{ObjectMeta: named(api.ListName)}, "its run has ended",
		func(l *api.ImageList) bool { return l.Status.ObservedGeneration == l.Generation }).Status
	require.Equal(w.t, []int64{success, failed, skipped}, []int64{status.Success, status.Failed, status.Skipped}, status.Message)
	require.False(w.t, status.Timestamp.IsZero())
	return status
}

func remove(images ...string) api.ImageListSpec { return api.ImageListSpec{Images: images} }

func reasons(report *api.Report) map[string]api.KeepReason {
	kept := map[string]api.KeepReason{}
	for _, image := range report.Kept {
		kept[image.Name] = image.Reason
	}
	return kept
}

func TestKnownPitfallsOfMatching(t *testing.T) {
	w := newTenant(t, eraserProvider)
	const pinned, pulled = "registry.example/pinned:1", "registry.example/pulled:1"
	runtime := w.imageHost("one", cri.NewState())
	withDigest := func(tag string) *runtimev1.Image {
		image := cri.Image(5, tag)
		image.RepoDigests = []string{"registry.example/pulled@" + cri.ID("manifest")}
		return image
	}
	for _, c := range []struct {
		pitfall string
		image   *runtimev1.Image
		entry   string
	}{
		{"the list names the second of two tags", cri.Image(5, "docker.io/library/alpine:3", alpine), "alpine:3.7"},
		{"the list names the ID, which is not the digest", withDigest(pulled), cri.ID(pulled)},
		{"the list names the digest, which is not the ID", withDigest(pulled), cri.ID("manifest")},
		{"the image has only an ID", &runtimev1.Image{Id: cri.ID("bare"), Size: 5 << 20}, cri.ID("bare")},
		{"the image was imported, and has no digest", cri.Image(5, "docker.io/library/imported:1"), "docker.io/library/imported:1"},
	} {
		runtime.Edit(func(s *cri.State) { *s = cri.NewState(c.image) })
		w.set(remove(c.entry))
		require.Equal(t, "Removed 1 (5.0 MiB), kept 0", w.result(1, 0, 0).Message, c.pitfall)
		require.Equal(t, []string{cri.Pause}, runtime.Names(), c.pitfall)
		require.Equal(t, c.image.Id, w.report("one").Removed[0].ID, c.pitfall)
	}

	runtime.Edit(func(s *cri.State) {
		*s = cri.NewState(cri.Image(5, pinned), &runtimev1.Image{Id: cri.ID("bare")})
		s.Images[1].Pinned = true
	})
	w.set(remove("*"))
	w.result(1, 0, 0)
	require.Equal(t, []string{pinned, cri.Pause}, runtime.Names(), "a full clean-up spares the pause image and a pinned one")
	require.Equal(t, map[string]api.KeepReason{pinned: api.KeptPinned, cri.Pause: api.KeptSandbox}, reasons(w.report("one")))
}

func TestSkippedAndFailedHostsSayWhyAndLaterRunsStart(t *testing.T) {
	w := newTenant(t, eraserProvider)
	require.NoError(t, w.Client.Create(t.Context(), &api.ImageHost{ObjectMeta: metav1.ObjectMeta{Name: "silent", Labels: map[string]string{"zone": "b"}}}))
	runtime := w.imageHost("one", cri.NewState(cri.Image(3, alpine)), "--label", "zone=a")
	zone := func(filter api.FilterType) *api.HostFilter {
		return &api.HostFilter{Type: filter, Selectors: []string{"zone=a"}}
	}

	w.set(api.ImageListSpec{Images: []string{"*"}, HostFilter: zone(api.FilterExclude), TimeoutSeconds: 1})
	require.Contains(t, w.result(0, 1, 1).Message, "silent failed: no answer within 1s, and it has never sent a heartbeat")
	require.Equal(t, `its labels match "zone=a", which the filter excludes`, w.report("one").Message)
	require.Zero(t, runtime.Calls("Version"))

	runtime.Edit(func(s *cri.State) {
		s.Before = func(ctx context.Context, _ string, _ any) error { <-ctx.Done(); return ctx.Err() }
	})
	w.set(api.ImageListSpec{Images: []string{"*"}, HostFilter: zone(api.FilterInclude), TimeoutSeconds: 1})
	w.result(0, 1, 1)
	require.Equal(t, `its labels match none of ["eraser.sh/cleanup.filter" "zone=a"], which the filter includes`, w.report("silent").Message)

	runtime.Edit(func(s *cri.State) {
		s.Before = func(context.Context, string, any) error { return errors.New("out of order") }
	})
	w.set(api.ImageListSpec{Images: []string{"*"}, HostFilter: zone(api.FilterInclude)})
	require.Contains(t, w.result(0, 1, 1).Message, "out of order")

	runtime.Edit(func(s *cri.State) { s.Before = nil })
	w.set(api.ImageListSpec{Images: []string{alpine}, HostFilter: zone(api.FilterInclude)})
	w.result(1, 0, 1)
	require.Equal(t, []string{cri.Pause}, runtime.Names())
}

func (w tenant) applySample(name string) {
	data, err := os.ReadFile("../../../config/samples/eraser/" + name)
	require.NoError(w.t, err)
	for document := range strings.SplitSeq(string(data), "\n---\n") {
		obj := &unstructured.Unstructured{}
		require.NoError(w.t, yaml.Unmarshal([]byte(document), obj))
		require.NoError(w.t, w.Client.Apply(w.t.Context(), client.ApplyConfigurationFromUnstructured(obj), client.FieldOwner("test")))
	}
}

func TestTheSamplesThenBadExclusionsThenARealRun(t *testing.T) {
	w := newTenant(t, eraserProvider)
	// The other job's export is not bound here.
	runtime := newRuntime(t, cri.Samples())
	agent := w.agent("one", w.account("one", "--images", "--vms"), append(qemutest.Install(t).Flags(), "--cri-socket", runtime.Socket)...)
	agent.WaitForLog(t, "waits until the workspace binds socialweb.computer")
	w.registered("one")

	w.applySample("exclusions.yaml")
	w.applySample("imagelist.yaml")
	require.Equal(t, "Dry run: would remove 2 (85.0 MiB), kept 4", w.result(1, 0, 0).Message)
	require.Equal(t, map[string]api.KeepReason{
		"registry.example/shop/web:1.10.1": api.KeptInUse, "docker.io/library/debian:12": api.KeptExcluded,
		"registry.example/node/network:2": api.KeptPinned, cri.Pause: api.KeptSandbox,
	}, reasons(w.report("one")))

	broken := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: api.ExclusionNamespace, Name: "broken", Labels: map[string]string{api.ExclusionLabel: "true"}},
		Data:       map[string]string{"more.json": "excluded: [alpine]"},
	}
	require.NoError(t, w.Client.Create(t.Context(), broken))
	w.set(remove("*"))
	require.Contains(t, w.result(0, 1, 0).Message, "nothing was removed: ConfigMap eraser-system/broken: more.json is not")
	require.Zero(t, runtime.Calls("RemoveImage"))

	require.NoError(t, w.Client.Patch(t.Context(), broken, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"labels":null}}`))))
	require.NoError(t, w.Client.Delete(t.Context(), &api.ImageList{ObjectMeta: named(api.ListName)}))
	older := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte(`{apiVersion: eraser.sh/v1alpha1, kind: ImageList, metadata: {name: imagelist}, spec: {images: ["*"]}}`), older))
	require.NoError(t, w.Client.Create(t.Context(), older))
	require.Equal(t, "Removed 2 (85.0 MiB), kept 4", w.result(1, 0, 0).Message)
	require.Len(t, runtime.Names(), 4)
	require.NoError(t, w.Client.Get(t.Context(), client.ObjectKeyFromObject(older), older))
	require.Subset(t, older.Object["status"], map[string]any{"success": int64(1), "failed": int64(0), "skipped": int64(0)})

	// Neither a label nor another list starts a run, so the next change of the spec is the next time that images are listed.
	listings := runtime.Calls("ListImages")
	require.NoError(t, w.Client.Patch(t.Context(), older, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"labels":{"a":"b"}}}`))))
	other := &api.ImageList{ObjectMeta: named("other"), Spec: remove("*")}
	require.NoError(t, w.Client.Create(t.Context(), other))
	framework.WaitFor(t, w.Client, other, "told why", func(l *api.ImageList) bool {
		return strings.Contains(l.Status.Message, `only the ImageList named "imagelist"`)
	})
	require.NoError(t, w.Client.Patch(t.Context(), older, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"images":[]}}`))))
	w.result(1, 0, 0)
	require.Equal(t, listings+1, runtime.Calls("ListImages"))
}

func TestRunsNeverOverlapAndSurviveTheController(t *testing.T) {
	t.Parallel()
	provider := framework.NewProvider(t, onlyEraser...)
	w, controller := tenant{provider.NewTenant(t), t}, provider.Run(t)
	quick, slow := newRuntime(t, cri.NewState(cri.Image(3, alpine))), newRuntime(t, cri.NewState(cri.Image(3, alpine)))
	line := w.line("quick", "--images")
	w.agent("quick", line.Kubeconfig, "--cri-socket", quick.Socket)
	w.agent("slow", w.account("slow", "--images"), "--cri-socket", slow.Socket)
	w.registered("slow")
	w.registered("quick")
	hang := func() (release func()) {
		released := make(chan struct{})
		slow.Edit(func(s *cri.State) {
			s.Before = func(ctx context.Context, _ string, _ any) error {
				select {
				case <-released:
				case <-ctx.Done():
				}
				return ctx.Err()
			}
		})
		return func() { close(released) }
	}

	release := hang()
	lost := line.Inject(fault.Fault{Methods: chaos.Writes, Times: 1, DropReply: true, Match: func(call fault.Call) bool {
		return strings.Contains(string(call.Body), "lastRun")
	}})
	w.set(remove("absent:1"))
	w.report("quick")
	w.until("the slow host is at work", func() bool { return slow.Calls("Version") == 1 })
	w.set(remove(alpine))
	controller.Stop(t)
	controller.Start(t)
	require.NoError(t, w.Client.Create(t.Context(), &api.ImageList{ObjectMeta: named("marker"), Spec: remove("*")}))
	framework.WaitFor(t, w.Client, &api.ImageList{ObjectMeta: named("marker")}, "seen by the new controller", func(l *api.ImageList) bool { return l.Status.Message != "" })
	require.Contains(t, quick.Names(), alpine, "the second run waits for the first")

	release()
	w.result(2, 0, 0)
	require.Equal(t, 1, lost.Hits())
	for _, runtime := range []*cri.Runtime{quick, slow} {
		require.Equal(t, []string{cri.Pause}, runtime.Names())
		require.Equal(t, 2, runtime.Calls("ListImages"), "each run is carried out once")
	}

	// A list that is deleted while the controller is away leaves no order behind, and its host stops.
	hang()
	w.set(remove("*"))
	w.until("the slow host is at work again", func() bool { return slow.Calls("Version") == 3 })
	controller.Stop(t)
	require.NoError(t, w.Client.Delete(t.Context(), &api.ImageList{ObjectMeta: named(api.ListName)}))
	controller.Start(t)
	withdrawn := w.host("slow", "no order", func(h *api.ImageHost) bool { return h.Status.Order == nil })
	require.Contains(t, withdrawn.Status.LastRun.Message, "was deleted")
	slow.Edit(func(s *cri.State) { s.Before = nil })
	w.set(remove("*"))
	w.result(2, 0, 0)
}
