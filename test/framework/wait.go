package framework

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kcp-tender/tender/internal/sandbox/kcp"
	"github.com/kcp-tender/tender/internal/sandbox/process"
)

// Patience is how long a wait lasts before its test fails. It allows for a slow, busy machine.
const Patience = 2 * time.Minute

// Eventually polls check until it returns nil. If it never does, the test fails with its last error.
func Eventually(t testing.TB, what string, check func(context.Context) error) {
	t.Helper()
	if err := kcp.Retry(t.Context(), Patience, check); err != nil {
		t.Fatalf("gave up waiting until %s: %v", what, err)
	}
}

// WaitFor reads obj, by its name and namespace, until done is true of it. If it never is,
// the test fails and shows the object.
func WaitFor[T client.Object](t testing.TB, c client.Reader, obj T, what string, done func(T) bool) T {
	t.Helper()
	key := client.ObjectKeyFromObject(obj)
	Eventually(t, fmt.Sprintf("%s: %s", key.Name, what), func(ctx context.Context) error {
		if err := c.Get(ctx, key, obj); err != nil {
			return err
		}
		if !done(obj) {
			return lastSeen(obj)
		}
		return nil
	})
	return obj
}

// WaitGone waits until obj, by its name and namespace, does not exist.
func WaitGone(t testing.TB, c client.Reader, obj client.Object) {
	t.Helper()
	key := client.ObjectKeyFromObject(obj)
	Eventually(t, key.Name+" is gone", func(ctx context.Context) error {
		switch err := c.Get(ctx, key, obj); {
		case apierrors.IsNotFound(err):
			return nil
		case err != nil:
			return err
		}
		return lastSeen(obj)
	})
}

func lastSeen(obj runtime.Object) error {
	obj = obj.DeepCopyObject()
	if obj, ok := obj.(client.Object); ok {
		obj.SetManagedFields(nil)
	}
	data, err := yaml.Marshal(obj)
	if err != nil {
		return err
	}
	return fmt.Errorf("last seen as\n%s", data)
}

// FreeAddress returns a loopback HOST:PORT on which nothing listens, and which no other test is given.
func FreeAddress(t testing.TB) string {
	t.Helper()
	port, err := process.FreePort()
	require.NoError(t, err)
	return process.Address(port)
}
