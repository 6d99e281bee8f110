package sandbox

import (
	"context"

	imagev1 "github.com/kcp-tender/tender/apis/image/v1beta2"
	"github.com/kcp-tender/tender/internal/sandbox/registry"
	"github.com/kcp-tender/tender/internal/service"
)

// registryPeer serves the images of config/samples/images, which the user applies.
type registryPeer struct{}

func (registryPeer) export() string { return imagev1.GroupName }

func (registryPeer) start(_ context.Context, s *sandbox, options *service.Options) error {
	samples, err := registry.StartSamples()
	if err != nil {
		return err
	}
	s.atExit(func() { _ = samples.Close() })
	options.EgressResolver, options.EgressDialer = samples, samples
	return nil
}

func (registryPeer) seed(context.Context, *tenant) error  { return nil }
func (registryPeer) demo(context.Context, *sandbox) error { return nil }

func (registryPeer) suggestions(s *sandbox) []suggestion {
	return []suggestion{
		{s.applySamples("images"), "scan two sample images"},
		{"kubectl get imagepolicies", "their newest tags"},
	}
}
