package prune

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	runtimev1 "k8s.io/cri-api/pkg/apis/runtime/v1"

	api "github.com/kcp-tender/tender/apis/eraser/v1"
	"github.com/kcp-tender/tender/internal/agent/qemu/qemutest"
	"github.com/kcp-tender/tender/internal/sandbox/cri"
)

const (
	alpine = "docker.io/library/alpine:3.7"
	web    = "registry.example:5000/shop/web:1"
)

var manifest = cri.ID("alpine's manifest")

// twoImages has alpine, with a second tag and a digest, and web.
func twoImages() cri.State {
	state := cri.NewState(cri.Image(3, alpine, "docker.io/library/alpine:latest"), cri.Image(2, web))
	state.Images[1].RepoDigests = []string{"docker.io/library/alpine@" + manifest}
	return state
}

// serve returns a host whose clock stands still.
func serve(t *testing.T, state cri.State) (Host, *cri.Runtime) {
	t.Helper()
	runtime, err := cri.Start(filepath.Join(qemutest.ShortDir(t), "cri.sock"), state)
	require.NoError(t, err)
	t.Cleanup(runtime.Close)
	return Host{Socket: runtime.Socket, Now: func() time.Time { return time.Time{} }}, runtime
}

func clean(t *testing.T, host Host, entries ...string) api.Report {
	return host.Run(t.Context(), &api.Order{Images: entries}, Exclusions{})
}

func failing(method string, err error) func(context.Context, string, any) error {
	return func(_ context.Context, called string, _ any) error {
		if called == method {
			return err
		}
		return nil
	}
}

func TestWhatAnEntryMatches(t *testing.T) {
	for entry, matches := range map[string]bool{
		alpine: true, "alpine:3.7": true, " library/alpine:3.7\n": true, "index.docker.io/library/alpine:3.7": true, "alpine:latest": true,
		cri.ID(alpine): true, strings.TrimPrefix(cri.ID(alpine), "sha256:"): true,
		manifest: true, "alpine@" + manifest: true, "alpine:other@" + manifest: true,
		"alpine": false, "alpine:3": false, "alpine:*": false, "docker.io/library/*": false, "": false, "ALPINE:3.7": false,
		"registry.example/alpine:3.7": false, "debian@" + manifest: false, "alpine:3.7@" + cri.ID("other"): false, cri.ID(alpine)[:19]: false,
	} {
		host, runtime := serve(t, twoImages())
		report := clean(t, host, entry)
		require.Equal(t, api.Succeeded, report.Outcome, report.Message)
		if matches {
			require.Equal(t, []api.Image{{ID: cri.ID(alpine), Name: alpine, Bytes: 3 << 20}}, report.Removed, entry)
			require.Equal(t, []string{web, cri.Pause}, runtime.Names(), entry)
			require.Empty(t, report.Unmatched, entry)
		} else {
			require.Zero(t, runtime.Calls("RemoveImage"), entry)
			require.Equal(t, []string{entry}, report.Unmatched)
		}
	}
}

func TestEverythingBesideOtherEntriesOnBothVersionsOfTheCRI(t *testing.T) {
	for _, legacy := range []bool{false, true} {
		state := twoImages()
		state.Legacy = legacy
		host, runtime := serve(t, state)
		require.Equal(t, api.Report{Outcome: api.Succeeded}, clean(t, host), "an empty list removes nothing")
		report := clean(t, host, alpine, "*", "gone:1")
		require.Equal(t, []string{cri.Pause}, runtime.Names())
		require.EqualValues(t, 5<<20, report.BytesFreed)
		require.Equal(t, []string{"gone:1"}, report.Unmatched)
		for _, method := range []string{"ListImages", "ListContainers", "RemoveImage"} {
			require.Equal(t, 2, runtime.Calls(method), method)
		}
	}
}

func TestWhatIsProtected(t *testing.T) {
	container := func(c *runtimev1.Container) func(*cri.State, *Host) {
		return func(s *cri.State, _ *Host) { s.Containers = append(s.Containers, c) }
	}
	for name, c := range map[string]struct {
		edit   func(*cri.State, *Host)
		reason api.KeepReason
	}{
		"running":          {container(cri.Container("a", alpine)), api.KeptInUse},
		"exited, by ID":    {container(&runtimev1.Container{ImageId: cri.ID(alpine), State: runtimev1.ContainerState_CONTAINER_EXITED}), api.KeptInUse},
		"by digest":        {container(&runtimev1.Container{ImageRef: "mirror.example/alpine@" + manifest}), api.KeptInUse},
		"by a short name":  {container(&runtimev1.Container{Image: &runtimev1.ImageSpec{Image: "alpine"}}), api.KeptInUse},
		"by a bare ID":     {container(&runtimev1.Container{ImageRef: strings.TrimPrefix(cri.ID(alpine), "sha256:")}), api.KeptInUse},
		"a tag that moved": {container(&runtimev1.Container{Image: &runtimev1.ImageSpec{Image: "gone:1"}, ImageRef: cri.ID(alpine)}), api.KeptInUse},
		"pinned":           {func(s *cri.State, _ *Host) { s.Images[1].Pinned = true }, api.KeptPinned},
		"the runtime's":    {func(s *cri.State, _ *Host) { s.SandboxImage = "alpine:3.7" }, api.KeptSandbox},
		"a pod's":          {func(s *cri.State, _ *Host) { s.Pods = map[string]string{"old": alpine} }, api.KeptSandbox},
		"the operator's":   {func(s *cri.State, h *Host) { s.SandboxImage, h.SandboxImages = "", []string{"alpine"} }, api.KeptSandbox},
	} {
		for _, entry := range []string{"*", "alpine:latest", cri.ID(alpine)} {
			host, runtime := serve(t, twoImages())
			runtime.Edit(func(s *cri.State) { c.edit(s, &host) })
			report := clean(t, host, entry)
			require.Equal(t, api.Succeeded, report.Outcome, name)
			require.Contains(t, runtime.Names(), alpine, name)
			require.Equal(t, alpine, report.Kept[0].Name, name)
			require.Equal(t, c.reason, report.Kept[0].Reason, name)
		}
	}
}

func TestInDoubtNothingIsRemoved(t *testing.T) {
	doubts := map[string]func(*cri.State){
		"--sandbox-image":         func(s *cri.State) { s.SandboxImage = "" },
		"which image container a": func(s *cri.State) { s.Containers = []*runtimev1.Container{{Id: "a"}} },
		"which image container b": func(s *cri.State) { s.Containers = []*runtimev1.Container{{Id: "b", ImageRef: "untagged:since"}} },
		"without an ID":           func(s *cri.State) { s.Images = append(s.Images, &runtimev1.Image{}) },
	}
	for _, method := range []string{"Version", "ListImages", "ListContainers", "Status", "ListPodSandbox", "PodSandboxStatus"} {
		doubts[method+": "] = func(s *cri.State) {
			s.Pods, s.Before = map[string]string{"pod": cri.Pause}, failing(method, errors.New("broken"))
		}
	}
	for want, edit := range doubts {
		host, runtime := serve(t, twoImages())
		runtime.Edit(edit)
		report := clean(t, host, "*")
		require.Equal(t, api.Failed, report.Outcome, want)
		require.Contains(t, report.Message, "nothing was removed")
		require.Contains(t, report.Message, want)
		require.Zero(t, runtime.Calls("RemoveImage"), want)
	}
	host, runtime := serve(t, twoImages())
	runtime.Close()
	require.Contains(t, clean(t, host, "*").Message, "no CRI runtime answers at "+host.Socket)
}

func TestAContainerThatStartsDuringALongRunKeepsItsImage(t *testing.T) {
	host, runtime := serve(t, twoImages())
	var elapsed atomic.Int64
	host.Now = func() time.Time { return time.Unix(elapsed.Load(), 0) }
	runtime.Edit(func(s *cri.State) {
		s.Before = func(_ context.Context, method string, _ any) error {
			if method == "RemoveImage" {
				elapsed.Add(3)
				runtime.Edit(func(s *cri.State) { s.Containers = append(s.Containers, cri.Container("late", web)) })
			}
			return nil
		}
	})
	require.Equal(t, api.KeptInUse, clean(t, host, "*").Kept[0].Reason)
	require.Equal(t, []string{web, cri.Pause}, runtime.Names())
}

func TestAFailedRemovalIsReportedAndTheRunGoesOn(t *testing.T) {
	host, runtime := serve(t, twoImages())
	runtime.Edit(func(s *cri.State) { s.Before = failing("RemoveImage", errors.New("disk\x1b on fire")) })
	report := clean(t, host, "*")
	require.Equal(t, api.Failed, report.Outcome)
	require.Regexp(t, "did not remove 2 of the images, such as "+alpine+": .*disk on fire", report.Message)
	require.Zero(t, report.BytesFreed)

	runtime.Edit(func(s *cri.State) { s.Before = failing("RemoveImage", status.Error(codes.NotFound, "gone")) })
	report = clean(t, host, "*")
	require.Equal(t, api.Succeeded, report.Outcome)
	require.EqualValues(t, 2, report.RemovedCount)
}

func TestARunThatIsCutShortSaysWhatItRemoved(t *testing.T) {
	host, runtime := serve(t, twoImages())
	ctx, cancel := context.WithCancelCause(t.Context())
	runtime.Edit(func(s *cri.State) {
		s.Before = func(call context.Context, _ string, _ any) error {
			if runtime.Calls("RemoveImage") == 2 {
				cancel(errors.New("time is up"))
				<-call.Done()
			}
			return call.Err()
		}
	})
	report := host.Run(ctx, &api.Order{Images: []string{"*"}}, Exclusions{})
	require.Equal(t, "stopped part of the way: time is up", report.Message)
	require.EqualValues(t, 1, report.RemovedCount)
}

func TestADryRunOfManyImagesIsCountedInFullAndListedInPart(t *testing.T) {
	state := cri.NewState()
	var entries []string
	for n := range uint64(120) {
		image := cri.Image(n+1, fmt.Sprintf("registry.example/%s:%d", strings.Repeat("x", 230), n))
		image.Pinned = n%2 == 0
		state.Images, entries = append(state.Images, image), append(entries, "absent:"+strings.Repeat("x", 300), "*")
	}
	host, runtime := serve(t, state)
	report := host.Run(t.Context(), &api.Order{Images: entries, DryRun: true}, Exclusions{})
	require.Zero(t, runtime.Calls("RemoveImage"))
	require.Equal(t, []int{60, 61, 50, 50, 50, 256},
		[]int{int(report.RemovedCount), int(report.KeptCount), len(report.Removed), len(report.Kept), len(report.Unmatched), len(report.Unmatched[0])})
	require.EqualValues(t, 120<<20, report.Removed[0].Bytes, "the largest comes first")
}

func exclusionsOf(documents ...string) (Exclusions, error) {
	var configMaps []corev1.ConfigMap
	for _, document := range documents {
		configMaps = append(configMaps, corev1.ConfigMap{Data: map[string]string{"list.json": document, "notes.txt": "not JSON"}})
	}
	return ParseExclusions(configMaps)
}

func TestWhatAnExclusionCovers(t *testing.T) {
	for item, stays := range map[string]string{
		alpine: alpine, "alpine:latest": alpine, cri.ID(alpine): alpine, manifest: alpine, "alpine@" + manifest: alpine,
		"alpine:*": alpine, "alpine": alpine, "docker.io/*": alpine, "index.docker.io/*": alpine, "library/*": alpine, "docker.io/library/*": alpine,
		"registry.example:5000/*": web, "registry.example:5000/shop/*": web, "registry.example:5000/shop/web:*": web,
		"alp:*": "", "alpine:3": "", "registry.example/*": "", "registry.example:5000/sh/*": "", "registry.example:5000/other:*": "",
	} {
		exclusions, err := exclusionsOf(`{"excluded":[]}`, fmt.Sprintf("\uFEFF{\"excluded\": [%q], \"note\": 1}\r\n", item))
		require.NoError(t, err)
		host, runtime := serve(t, twoImages())
		report := host.Run(t.Context(), &api.Order{Images: []string{alpine, web}}, exclusions)
		if stays == "" {
			require.Equal(t, []string{cri.Pause}, runtime.Names(), item)
			continue
		}
		require.Equal(t, []string{stays, cri.Pause}, runtime.Names(), item)
		require.Equal(t, api.KeptExcluded, report.Kept[0].Reason)
		require.Equal(t, item, report.Kept[0].Detail)
	}
}

func TestExclusionsThatCannotBeReadAreAnError(t *testing.T) {
	for _, document := range []string{
		``, `[]`, `{}`, `{"excluded":null}`, `{"Excluded":["a:1"]}`, `{"excluded":"a:1"}`, `{"excluded":[1]}`, `{"excluded":["a:1"],"excluded":[]}`,
		`{"excluded":[]}{"excluded":["a:1"]}`, "\xff\xfe{\x00}\x00", `{"excluded":[""]}`, `{"excluded":["*"]}`, `{"excluded":["alp*"]}`,
		`{"excluded":["a:1.*"]}`, `{"excluded":["a:1:*"]}`, `{"excluded":["*/web:1"]}`, `{"excluded":["a:1, b:1"]}`,
		`{"excluded":["a:1"` + strings.Repeat(`,"a:1"`, maxExclusions) + `]}`,
	} {
		_, err := exclusionsOf(`{"excluded":["fine:1"]}`, document)
		require.Error(t, err, "%.60s", document)
	}
	_, err := ParseExclusions([]corev1.ConfigMap{{Data: map[string]string{"list.yaml": "excluded: [a]"}}})
	require.ErrorContains(t, err, "no key ends in .json")
}
