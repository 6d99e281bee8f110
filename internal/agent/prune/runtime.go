package prune

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

const (
	maxAnswerBytes = 64 << 20
	// maxImageBytes keeps sums of sizes from overflowing, whatever a runtime says.
	maxImageBytes = math.MaxInt64 >> 20
)

// criVersions are tried in order. They differ in name only, so one set of types serves both.
var criVersions = []string{"v1", "v1alpha2"}

// SocketPath reads the address of a runtime, which is a path or a unix:// URL.
func SocketPath(address string) (string, error) {
	path := strings.TrimPrefix(address, "unix://")
	if path == "" || strings.Contains(path, "://") {
		return "", fmt.Errorf("%q is not a unix socket: give its path", address)
	}
	return path, nil
}

// runtime is a connection to a container runtime.
type runtime struct {
	*grpc.ClientConn
	version string
}

func connect(ctx context.Context, socket string) (*runtime, error) {
	conn, err := grpc.NewClient("passthrough:///localhost",
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return (&net.Dialer{}).DialContext(ctx, "unix", socket)
		}),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxAnswerBytes)))
	if err != nil {
		return nil, err
	}
	r := &runtime{ClientConn: conn}
	for _, r.version = range criVersions {
		if err = r.call(ctx, "RuntimeService/Version", &cri.VersionRequest{}, &cri.VersionResponse{}); status.Code(err) != codes.Unimplemented {
			break
		}
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("no CRI runtime answers at %s: %w", socket, err), conn.Close())
	}
	return r, nil
}

func (r *runtime) call(ctx context.Context, method string, request, answer any) error {
	if err := r.Invoke(ctx, "/runtime."+r.version+"."+method, request, answer); err != nil {
		return fmt.Errorf("%s: %w", method[strings.Index(method, "/")+1:], err)
	}
	return nil
}

func (r *runtime) images(ctx context.Context) ([]image, error) {
	var answer cri.ListImagesResponse
	if err := r.call(ctx, "ImageService/ListImages", &cri.ListImagesRequest{}, &answer); err != nil {
		return nil, err
	}
	images := make([]image, len(answer.GetImages()))
	for n, listed := range answer.GetImages() {
		if listed.GetId() == "" {
			return nil, errors.New("the runtime lists an image without an ID")
		}
		images[n] = image{id: listed.GetId(), bytes: int64(min(listed.GetSize(), maxImageBytes)), pinned: listed.GetPinned()}
		for _, written := range slices.Concat(listed.GetRepoTags(), listed.GetRepoDigests()) {
			images[n].names = append(images[n].names, parseName(written))
		}
	}
	return images, nil
}

// inUse guards whatever a container in any state names, in any field: runtimes differ in which they fill, and with what.
func (r *runtime) inUse(ctx context.Context, images []image) (guards, error) {
	var answer cri.ListContainersResponse
	if err := r.call(ctx, "RuntimeService/ListContainers", &cri.ListContainersRequest{}, &answer); err != nil {
		return nil, err
	}
	used := guards{}
	for _, container := range answer.GetContainers() {
		who := fmt.Sprintf("container %.12s (%s)", container.GetId(), container.GetMetadata().GetName())
		references := []string{container.GetImageId(), container.GetImageRef(), container.GetImage().GetImage()}
		for _, reference := range references {
			used.add(reference, who)
		}
		if !slices.ContainsFunc(references, func(reference string) bool { return identifies(reference, images) }) {
			return nil, fmt.Errorf("the runtime does not say which image %s uses; remove that container first", who)
		}
	}
	return used, nil
}

// identifies reports whether a reference leaves no doubt. A digest that matches nothing is
// that of an image which has gone, but such a tag may have been taken off one that is still here.
func identifies(reference string, images []image) bool {
	if parseName(reference).digest != "" {
		return true
	}
	named := guards{}
	named.add(reference, "")
	return slices.ContainsFunc(images, func(i image) bool { _, is := named.of(i); return is })
}

// sandboxImages guards the image from which the runtime starts pods, and those of the pods that it has.
func (r *runtime) sandboxImages(ctx context.Context, named []string) (guards, error) {
	sandbox := guards{}
	for _, reference := range named {
		sandbox.add(reference, "named by --sandbox-image")
	}
	var about cri.StatusResponse
	if err := r.call(ctx, "RuntimeService/Status", &cri.StatusRequest{Verbose: true}, &about); err != nil {
		return nil, err
	}
	sandbox.add(readInfo(about.GetInfo()["config"]).SandboxImage, "the runtime starts pods from it")
	if len(sandbox) == 0 {
		return nil, errors.New("the runtime does not say which image it starts pods from; give the agent --sandbox-image")
	}

	var pods cri.ListPodSandboxResponse
	if err := r.call(ctx, "RuntimeService/ListPodSandbox", &cri.ListPodSandboxRequest{}, &pods); err != nil {
		return nil, err
	}
	for _, pod := range pods.GetItems() {
		var about cri.PodSandboxStatusResponse
		err := r.call(ctx, "RuntimeService/PodSandboxStatus", &cri.PodSandboxStatusRequest{PodSandboxId: pod.GetId(), Verbose: true}, &about)
		if err != nil && status.Code(err) != codes.NotFound {
			return nil, err
		}
		sandbox.add(readInfo(about.GetInfo()["info"]).Image, fmt.Sprintf("pod %.12s (%s)", pod.GetId(), pod.GetMetadata().GetName()))
	}
	return sandbox, nil
}

// info is what containerd and CRI-O put in a verbose status. The CRI itself promises none of it.
type info struct {
	SandboxImage string `json:"sandboxImage"`
	Image        string `json:"image"`
}

func readInfo(document string) (i info) {
	_ = json.Unmarshal([]byte(document), &i) // What cannot be read says nothing.
	return i
}

func (r *runtime) remove(ctx context.Context, i image) error {
	err := r.call(ctx, "ImageService/RemoveImage", &cri.RemoveImageRequest{Image: &cri.ImageSpec{Image: i.id}}, &cri.RemoveImageResponse{})
	if status.Code(err) == codes.NotFound {
		return nil
	}
	return err
}
