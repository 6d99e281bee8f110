package plan

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/delivery/render"
	"github.com/kcp-tender/tender/internal/delivery/source"
	"github.com/kcp-tender/tender/internal/egress"
	"github.com/kcp-tender/tender/internal/fleet/bundle"
	"github.com/kcp-tender/tender/internal/fleet/manifest"
	"github.com/kcp-tender/tender/internal/text"
)

func (q Question) newBuilder() (builder manifest.Builder, done func(), err error) {
	allow, err := egress.ParseAllow(q.EgressAllow)
	if err != nil {
		return builder, nil, fmt.Errorf("--egress-allow: %w", err)
	}
	builder = manifest.Builder{Tenant: "plan", Renderer: render.New(render.Limits{})}
	if !q.Render {
		return builder, func() {}, nil
	}
	builder.Sources, err = source.New(source.Options{Guard: egress.New(egress.Options{Allow: allow})})
	return builder, func() { _ = builder.Sources.Close() }, err
}

// render never asks the target cluster, and warns of what it lacks for that reason.
func (p planner) render(ctx context.Context, b *bundle.Bundle, options *v1alpha1.BundleDeploymentOptions, out *Bundle) ([]*unstructured.Unstructured, error) {
	warn := func(format string, args ...any) {
		if warning := (bundle.Mistake{Message: text.Message(fmt.Sprintf(format, args...))}); !slices.Contains(out.Warnings, warning) {
			out.Warnings = append(out.Warnings, warning)
		}
	}
	for _, ref := range manifest.References(options) {
		warn("the objects lack the values of %s %s/%s, which is on the cluster", ref.Kind, ref.Namespace, ref.Name)
	}
	result, err := p.builder.Result(ctx, manifest.Input{CheckoutDir: p.question.Dir, Name: b.Name, Dir: b.Dir, Digest: b.Digest, Options: options})
	if err != nil {
		return nil, err
	}
	for _, place := range result.Skipped {
		warn("left out, as it holds no Kubernetes object: %s", place)
	}
	if err := manifest.Place(result.Objects, options, likelyNamespaced); err != nil {
		return nil, err
	}
	return result.Objects, nil
}

// likelyNamespaced knows the cluster-scoped kinds of Kubernetes and kcp, and takes any other kind to be namespaced.
func likelyNamespaced(kind schema.GroupVersionKind) (bool, error) {
	switch kind.Group {
	case "apiextensions.k8s.io", "apiregistration.k8s.io", "admissionregistration.k8s.io", "flowcontrol.apiserver.k8s.io", "node.k8s.io":
		return false, nil
	case "", "rbac.authorization.k8s.io", "storage.k8s.io", "scheduling.k8s.io", "networking.k8s.io", "certificates.k8s.io", "resource.k8s.io":
		return !strings.HasSuffix(kind.Kind, "Class") && !slices.Contains([]string{
			"Namespace", "Node", "PersistentVolume", "ClusterRole", "ClusterRoleBinding", "CSIDriver", "CSINode", "VolumeAttachment",
			"IPAddress", "ServiceCIDR", "CertificateSigningRequest", "ClusterTrustBundle", "ResourceSlice",
		}, kind.Kind), nil
	}
	return !strings.HasSuffix(kind.Group, ".kcp.io"), nil
}
