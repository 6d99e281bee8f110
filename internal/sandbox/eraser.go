package sandbox

import (
	"context"
	"fmt"
	"os"

	eraserv1 "github.com/kcp-tender/tender/apis/eraser/v1"
	"github.com/kcp-tender/tender/internal/sandbox/cri"
	"github.com/kcp-tender/tender/internal/service"
)

const runtimeSocket = "cri.sock"

// runtimePeer is a made-up container runtime, for the user to point `tender agent` at. Its images return with each start.
type runtimePeer struct{ serving bool }

func (*runtimePeer) export() string { return eraserv1.GroupName }

func (p *runtimePeer) start(_ context.Context, s *sandbox, _ *service.Options) error {
	socket := s.folder.path(runtimeSocket)
	_ = os.Remove(socket) // A sandbox that was killed leaves it behind.
	runtime, err := cri.Start(socket, cri.Samples())
	if err != nil {
		// A socket's path is short and needs a file system that has sockets. The rest of the sandbox needs neither.
		fmt.Fprintf(s.Progress, "Going on without a sample container runtime (%v); a shorter --dir may help\n", err)
		return nil
	}
	p.serving = true
	s.atExit(runtime.Close)
	return nil
}

func (*runtimePeer) seed(context.Context, *tenant) error  { return nil }
func (*runtimePeer) demo(context.Context, *sandbox) error { return nil }

func (p *runtimePeer) suggestions(s *sandbox) []suggestion {
	if !p.serving {
		return nil
	}
	return []suggestion{
		{program() + " agent --name demo --cri-socket " + shellWord(s.folder.path(runtimeSocket)) + " &", "a host with made-up images"},
		{s.applySamples("eraser"), "a dry run that clears it"},
		{"kubectl get imagehosts -o yaml", "what would go, and what stays"},
	}
}
