package application

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
)

func TestAnInterruptedPassKeepsTheFinalizers(t *testing.T) {
	app := &argov1.Application{}
	app.Finalizers = []string{argov1.ResourcesFinalizerName}
	p := &pass{stored: app, app: app.DeepCopy()}
	ctx, interrupt := context.WithCancel(t.Context())
	interrupt()
	require.ErrorIs(t, p.letGo(ctx, "context canceled"), context.Canceled)
	require.Equal(t, app.Finalizers, p.app.Finalizers)
}
