package images_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	imagev1 "github.com/kcp-tender/tender/apis/image/v1beta2"
	"github.com/kcp-tender/tender/controllers"
	"github.com/kcp-tender/tender/internal/connect"
	"github.com/kcp-tender/tender/internal/sandbox/registry"
	"github.com/kcp-tender/tender/internal/service"
	"github.com/kcp-tender/tender/test/framework"
)

// The controllers run in this process and are wired as in `tender dev`, which would cost a kcp of its own.
func TestTheSamplesWorkAsTheyAre(t *testing.T) {
	t.Parallel()
	provider := framework.NewProvider(t, onlyImages...)
	tenant := provider.NewTenant(t)
	samples, err := registry.StartSamples()
	require.NoError(t, err)
	defer samples.Close()

	options := service.DefaultOptions()
	options.Config, err = connect.Flags{Kubeconfig: provider.ControllerKubeconfig}.Config()
	require.NoError(t, err)
	options.Exports, options.Listen, options.OpsListen = provider.Exports, framework.FreeAddress(t), ""
	options.EgressAllow, options.EgressResolver, options.EgressDialer = []string{"loopback"}, samples, samples
	options.LeaseDuration = framework.Patience
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error, 1)
	go func() { stopped <- service.Run(ctx, options, controllers.Exports) }()
	defer func() { stop(); require.NoError(t, <-stopped) }()

	files, err := filepath.Glob("../../../config/samples/images/*.yaml")
	require.NoError(t, err)
	for _, file := range files {
		data, err := os.ReadFile(file)
		require.NoError(t, err)
		for document := range strings.SplitSeq(string(data), "\n---\n") {
			obj := &unstructured.Unstructured{}
			require.NoError(t, yaml.Unmarshal([]byte(document), obj))
			require.NoError(t, tenant.Client.Create(t.Context(), obj, client.FieldValidation("Strict")))
		}
	}
	s := space{t, tenant, tenant.Client, "default"}
	for name, want := range map[string]string{"web-stable": "web:1.10.1", "web-main": "web:main-3c2b1a0-1042", "billing": "billing:2026-06-21"} {
		s.chooses(&imagev1.ImagePolicy{ObjectMeta: s.meta(name)}, registry.SampleHost+"/shop/"+want)
	}
}
