package delivery_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/kcp-tender/tender/internal/delivery"
	"github.com/kcp-tender/tender/internal/sandbox/process"
	"github.com/kcp-tender/tender/internal/service"
	"github.com/kcp-tender/tender/internal/workspace"
)

// run starts a process with two exports, whose kcp does not answer, and stops it at once.
func run(t *testing.T, dir string, setUp func(*workspace.Manager, *service.Env) error) error {
	port, err := process.FreePort()
	require.NoError(t, err)
	options := service.DefaultOptions()
	options.Config = &rest.Config{Host: "http://" + process.Address(port)}
	options.Listen, options.OpsListen, options.Delivery.Dir = "127.0.0.1:0", "", dir
	ctx, stop := context.WithCancel(logr.NewContext(t.Context(), logr.Discard()))
	stop()
	return service.Run(ctx, options, []service.Export{
		{Name: "one.example.com", AddToScheme: corev1.AddToScheme, Setup: setUp},
		{Name: "two.example.com", AddToScheme: corev1.AddToScheme, Setup: setUp},
	})
}

func TestExportsShareOneEngineWhoseFolderGoesWithTheProcess(t *testing.T) {
	dir := t.TempDir()
	var engines []*delivery.Engine
	require.NoError(t, run(t, dir, func(_ *workspace.Manager, env *service.Env) error {
		engine, err := delivery.For(env)
		engines = append(engines, engine)
		folders, _ := os.ReadDir(dir)
		require.Len(t, folders, 1)
		return err
	}))
	require.Len(t, engines, 2)
	require.Same(t, engines[0], engines[1])
	folders, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, folders)
}

func TestAFolderThatCannotBeMadeNamesItsFlag(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	require.ErrorContains(t, run(t, file, func(_ *workspace.Manager, env *service.Env) error {
		_, err := delivery.For(env)
		return err
	}), "--delivery-dir")
}
