// Package cri is a container runtime that holds only lists, and serves them on a unix socket.
// Like containerd, it removes whatever it is asked to.
package cri

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"net"
	"path"
	"slices"
	"strings"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// Pause is the sandbox image of a State from NewState.
const Pause = "registry.k8s.io/pause:3.10"

// State is what a Runtime holds.
type State struct {
	Images     []*cri.Image
	Containers []*cri.Container
	// Pods holds each pod's sandbox image, by the pod's ID.
	Pods map[string]string
	// SandboxImage is what the verbose status names, if anything.
	SandboxImage string
	// Legacy has the runtime speak v1alpha2 only. It is read at Start.
	Legacy bool
	// Before, if set, is called with each request and the name of its method. It may block, and its error is the answer.
	Before func(ctx context.Context, method string, request any) error
}

// NewState returns a state with the sandbox image and the given ones.
func NewState(images ...*cri.Image) State {
	return State{SandboxImage: Pause, Images: append([]*cri.Image{Image(1, Pause)}, images...)}
}

// Image returns an image of a size in MiB, whose ID is ID of its first tag.
func Image(mebibytes uint64, tags ...string) *cri.Image {
	return &cri.Image{Id: ID(tags[0]), RepoTags: tags, Size: mebibytes << 20}
}

// ID makes up a digest from a word.
func ID(word string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(word))) }

// Container returns a running container as containerd lists one that was started by tag.
func Container(name, tag string) *cri.Container {
	return &cri.Container{
		Id: strings.TrimPrefix(ID(name), "sha256:"), Metadata: &cri.ContainerMetadata{Name: name},
		Image: &cri.ImageSpec{Image: tag}, ImageRef: ID(tag), State: cri.ContainerState_CONTAINER_RUNNING,
	}
}

// Runtime serves a State.
type Runtime struct {
	// Socket is where it listens.
	Socket string

	server *grpc.Server
	mu     sync.Mutex
	state  State
	calls  map[string]int
}

// Start serves state at the path socket.
func Start(socket string, state State) (*Runtime, error) {
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return nil, err
	}
	r := &Runtime{Socket: socket, state: state, calls: map[string]int{}}
	r.server = grpc.NewServer(grpc.UnaryInterceptor(r.intercept))
	for _, description := range []grpc.ServiceDesc{cri.RuntimeService_ServiceDesc, cri.ImageService_ServiceDesc} {
		if state.Legacy {
			description.ServiceName = strings.Replace(description.ServiceName, ".v1.", ".v1alpha2.", 1)
		}
		r.server.RegisterService(&description, &service{state: &r.state})
	}
	go func() { _ = r.server.Serve(listener) }()
	return r, nil
}

// Close stops the runtime, and removes its socket.
func (r *Runtime) Close() { r.server.Stop() }

// Edit changes the state. An answer may still refer to an image or a container, so replace those rather than change them.
func (r *Runtime) Edit(edit func(*State)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	edit(&r.state)
}

// Names returns, in order, the first tag of each image, or its ID if it has none.
func (r *Runtime) Names() (names []string) {
	r.Edit(func(state *State) {
		for _, image := range state.Images {
			names = append(names, append(slices.Clone(image.RepoTags), image.Id)[0])
		}
	})
	slices.Sort(names)
	return names
}

// Calls returns how often a method, such as ListImages, has been called.
func (r *Runtime) Calls(method string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.calls[method]
}

func (r *Runtime) intercept(ctx context.Context, request any, call *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	method := path.Base(call.FullMethod)
	r.mu.Lock()
	r.calls[method]++
	before := r.state.Before
	r.mu.Unlock()
	if before != nil {
		if err := before(ctx, method, request); err != nil {
			return nil, err
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return handle(ctx, request)
}

// service's methods run under the Runtime's lock.
type service struct {
	cri.UnimplementedRuntimeServiceServer
	cri.UnimplementedImageServiceServer
	state *State
}

func (*service) Version(context.Context, *cri.VersionRequest) (*cri.VersionResponse, error) {
	return &cri.VersionResponse{RuntimeName: "tender-sandbox"}, nil
}

func (s *service) Status(context.Context, *cri.StatusRequest) (*cri.StatusResponse, error) {
	return &cri.StatusResponse{Info: map[string]string{"config": fmt.Sprintf(`{"sandboxImage":%q}`, s.state.SandboxImage)}}, nil
}

func (s *service) ListPodSandbox(context.Context, *cri.ListPodSandboxRequest) (*cri.ListPodSandboxResponse, error) {
	answer := &cri.ListPodSandboxResponse{}
	for _, id := range slices.Sorted(maps.Keys(s.state.Pods)) {
		answer.Items = append(answer.Items, &cri.PodSandbox{Id: id, Metadata: &cri.PodSandboxMetadata{Name: id}})
	}
	return answer, nil
}

func (s *service) PodSandboxStatus(_ context.Context, request *cri.PodSandboxStatusRequest) (*cri.PodSandboxStatusResponse, error) {
	image, found := s.state.Pods[request.GetPodSandboxId()]
	if !found {
		return nil, status.Error(codes.NotFound, "no such pod")
	}
	return &cri.PodSandboxStatusResponse{Info: map[string]string{"info": fmt.Sprintf(`{"image":%q}`, image)}}, nil
}

func (s *service) ListContainers(context.Context, *cri.ListContainersRequest) (*cri.ListContainersResponse, error) {
	return &cri.ListContainersResponse{Containers: slices.Clone(s.state.Containers)}, nil
}

func (s *service) ListImages(context.Context, *cri.ListImagesRequest) (*cri.ListImagesResponse, error) {
	return &cri.ListImagesResponse{Images: slices.Clone(s.state.Images)}, nil
}

func (s *service) RemoveImage(_ context.Context, request *cri.RemoveImageRequest) (*cri.RemoveImageResponse, error) {
	s.state.Images = slices.DeleteFunc(slices.Clone(s.state.Images), func(image *cri.Image) bool { return image.Id == request.GetImage().GetImage() })
	return &cri.RemoveImageResponse{}, nil
}
