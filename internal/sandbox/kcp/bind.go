package kcp

import (
	"context"
	"fmt"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kcp-tender/tender/internal/binding"
	"github.com/kcp-tender/tender/internal/connect"
)

// Bind binds an export that may have been made a moment ago, accepts its claims, and waits until
// discovery lists its APIs. It retries, since exports and roles reach other shards through a cache.
func Bind(ctx context.Context, cfg *rest.Config, export binding.Reference) error {
	c, err := connect.Client(cfg)
	if err != nil {
		return err
	}
	return Retry(ctx, workspaceTimeout, func(ctx context.Context) error {
		result, err := binding.Bind(ctx, cfg, export, binding.AcceptAll)
		if err != nil {
			return err
		}
		bound := &apisv1alpha1.APIBinding{ObjectMeta: metav1.ObjectMeta{Name: result.Binding}}
		if err := c.Get(ctx, client.ObjectKeyFromObject(bound), bound); err != nil {
			return err
		}
		for _, r := range bound.Status.BoundResources {
			if _, err := c.RESTMapper().KindFor(schema.GroupVersionResource{Group: r.Group, Resource: r.Resource}); err != nil {
				return fmt.Errorf("binding %s: %w", export, err)
			}
		}
		return nil
	})
}
