//go:build interop

package agent

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	goruntime "runtime"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	imagev1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"k8s.io/apimachinery/pkg/util/sets"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kcp-tender/tender/internal/agent/qemu/qemutest"
	"github.com/kcp-tender/tender/internal/sandbox/process"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/interop/debian"
)

// pause is imported like every image here: containerd has no network.
const pause = "registry.invalid/pause:1"

const containerdConfig = `version = 2
root = "%[1]s/root"
state = "%[1]s/state"
[grpc]
  address = "%[1]s/containerd.sock"
[plugins."io.containerd.internal.v1.opt"]
  path = "%[1]s/opt"
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = %[2]q
  disable_cgroup = true
  disable_apparmor = true
  restrict_oom_score_adj = true
[plugins."io.containerd.grpc.v1.cri".containerd]
  snapshotter = "native"
[plugins."io.containerd.grpc.v1.cri".cni]
  conf_dir = "%[1]s/cni"
`

type containerd struct {
	cri.RuntimeServiceClient
	cri.ImageServiceClient
	dir, socket string
}

// startContainerd gives containerd its own mounts, network and process IDs, so that its shims and containers end with it.
func startContainerd(t *testing.T) *containerd {
	if os.Geteuid() != 0 {
		t.Skip("containerd needs root")
	}
	program, dir := debian.Program(t, "containerd", "containerd"), qemutest.ShortDir(t)
	config, log := filepath.Join(dir, "config.toml"), filepath.Join(dir, "log")
	require.NoError(t, os.WriteFile(config, fmt.Appendf(nil, containerdConfig, dir, pause), 0o600))
	server, err := process.Start(exec.Command("unshare", "--mount", "--net", "--pid", "--fork", "--kill-child", "--mount-proc",
		"sh", "-ec", `mount -t tmpfs tmpfs /run; "$0" ip link set lo up; exec "$1" --config "$2"`, busybox(t), program, config), log)
	require.NoError(t, err)
	t.Cleanup(func() {
		server.Kill()
		if t.Failed() {
			t.Log(process.Tail(log, 40))
		}
	})

	c := &containerd{dir: dir, socket: filepath.Join(dir, "containerd.sock")}
	conn, err := grpc.NewClient("unix://"+c.socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	c.RuntimeServiceClient, c.ImageServiceClient = cri.NewRuntimeServiceClient(conn), cri.NewImageServiceClient(conn)
	ctx, cancel := context.WithTimeout(t.Context(), framework.Patience)
	defer cancel()
	require.NoError(t, server.Await(ctx, func(ctx context.Context) error {
		_, err := c.ListImages(ctx, &cri.ListImagesRequest{})
		return err
	}))
	return c
}

// load imports from a file one image that sleeps, under each of the tags.
func (c *containerd) load(t *testing.T, tags ...string) {
	program, err := os.ReadFile(busybox(t))
	require.NoError(t, err)
	var files bytes.Buffer
	archive := tar.NewWriter(&files)
	require.NoError(t, archive.WriteHeader(&tar.Header{Name: "busybox", Mode: 0o755, Size: int64(len(program))}))
	_, err = archive.Write(program)
	require.NoError(t, err)
	require.NoError(t, archive.Close())
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files.Bytes())), nil })
	require.NoError(t, err)
	image, err := mutate.ConfigFile(empty.Image, &imagev1.ConfigFile{
		OS: "linux", Architecture: goruntime.GOARCH, RootFS: imagev1.RootFS{Type: "layers"},
		Config: imagev1.Config{Entrypoint: []string{"/busybox", "sleep", "3600"}, Labels: map[string]string{"name": tags[0]}},
	})
	require.NoError(t, err)
	image, err = mutate.AppendLayers(image, layer)
	require.NoError(t, err)

	tagged := map[name.Tag]imagev1.Image{}
	for _, written := range tags {
		tag, err := name.NewTag(written)
		require.NoError(t, err)
		tagged[tag] = image
	}
	file := filepath.Join(c.dir, "image.tar")
	require.NoError(t, tarball.MultiWriteToFile(file, tagged))
	output, err := exec.CommandContext(t.Context(), debian.Program(t, "ctr", "containerd"),
		"--address", c.socket, "--connect-timeout", framework.Patience.String(), "--namespace", "k8s.io", "images", "import", "--no-unpack", file).CombinedOutput()
	require.NoError(t, err, "%s", output)
	framework.Eventually(t, "the CRI lists "+tags[0], func(ctx context.Context) error {
		if listed := c.tags(ctx, t); !sets.New(listed...).HasAll(tags...) {
			return fmt.Errorf("it lists %v", listed)
		}
		return nil
	})
}

func (c *containerd) tags(ctx context.Context, t *testing.T) (tags []string) {
	listed, err := c.ListImages(ctx, &cri.ListImagesRequest{})
	require.NoError(t, err)
	for _, image := range listed.GetImages() {
		tags = append(tags, image.GetRepoTags()...)
	}
	return tags
}

// run starts a pod with a container of each image, and returns the containers' IDs.
func (c *containerd) run(t *testing.T, images ...string) (ids []string) {
	namespaces := &cri.NamespaceOption{Network: cri.NamespaceMode_NODE, Pid: cri.NamespaceMode_CONTAINER}
	config := &cri.PodSandboxConfig{
		Metadata: &cri.PodSandboxMetadata{Name: "pod", Namespace: "default", Uid: "1"},
		Linux:    &cri.LinuxPodSandboxConfig{SecurityContext: &cri.LinuxSandboxSecurityContext{NamespaceOptions: namespaces}},
	}
	pod, err := c.RunPodSandbox(t.Context(), &cri.RunPodSandboxRequest{Config: config})
	require.NoError(t, err)
	t.Cleanup(func() {
		// Killing containerd would end the processes too, but leave runc's control groups.
		ctx, cancel := context.WithTimeout(context.Background(), framework.Patience)
		defer cancel()
		if _, err := c.RemovePodSandbox(ctx, &cri.RemovePodSandboxRequest{PodSandboxId: pod.GetPodSandboxId()}); err != nil {
			t.Log("removing the pod:", err)
		}
	})
	for n, image := range images {
		container, err := c.CreateContainer(t.Context(), &cri.CreateContainerRequest{PodSandboxId: pod.GetPodSandboxId(), SandboxConfig: config, Config: &cri.ContainerConfig{
			Metadata: &cri.ContainerMetadata{Name: fmt.Sprint("container", n)}, Image: &cri.ImageSpec{Image: image},
			Linux: &cri.LinuxContainerConfig{SecurityContext: &cri.LinuxContainerSecurityContext{NamespaceOptions: namespaces}},
		}})
		require.NoError(t, err)
		_, err = c.StartContainer(t.Context(), &cri.StartContainerRequest{ContainerId: container.GetContainerId()})
		require.NoError(t, err)
		ids = append(ids, container.GetContainerId())
	}
	return ids
}
