package provider

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	kcpdynamic "github.com/kcp-dev/client-go/dynamic"
	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"github.com/kcp-dev/logicalcluster/v3"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	kubeschema "k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/kcp-tender/tender/internal/poll"
	"github.com/kcp-tender/tender/internal/schema"
)

const (
	// pageSize is how many of tenants' objects are in memory at once.
	pageSize = 250

	// settleTime is how long a virtual workspace may fail a read, as it does until its caches have a new export.
	settleTime = time.Minute

	// denialTime is how long it may deny one. It is shorter, because a user who lacks the right should hear so soon.
	denialTime = 15 * time.Second
)

// A shard is an export's virtual workspace on one shard, with the bindings that it had when it was read.
type shard struct {
	url      string
	client   kcpdynamic.ClusterInterface
	bindings []*apisv1alpha1.APIBinding
}

// tenants are all the shards of one export.
type tenants []shard

// tenants reads an export's bindings. It fails unless every shard answers: a tenant not seen is a tenant not protected.
func (w *workspace) tenants(ctx context.Context, export *apisv1alpha1.APIExport) (tenants, error) {
	urls, err := w.endpoints(ctx, export.Name)
	if err != nil {
		return nil, err
	}
	all := make(tenants, len(urls))
	for i, url := range urls {
		cfg := rest.CopyConfig(w.cfg)
		cfg.Host, cfg.WarningHandler = url, rest.NoWarnings{}
		s := &all[i]
		s.url = url
		if s.client, err = kcpdynamic.NewForConfig(cfg); err != nil {
			return nil, err
		}
		err = s.each(ctx, apisv1alpha1.SchemeGroupVersion.WithResource("apibindings"), func(obj *unstructured.Unstructured) error {
			obj.SetManagedFields(nil)
			binding := &apisv1alpha1.APIBinding{}
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, binding); err != nil {
				return err
			}
			// An export that claims APIBindings is shown its tenants' other bindings too.
			if binds(binding, export) {
				s.bindings = append(s.bindings, binding)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

func binds(binding *apisv1alpha1.APIBinding, export *apisv1alpha1.APIExport) bool {
	ref, cluster := binding.Spec.Reference.Export, binding.Status.APIExportClusterName
	return ref != nil && ref.Name == export.Name && (cluster == "" || cluster == logicalcluster.From(export).String())
}

func (t tenants) bindings() []*apisv1alpha1.APIBinding {
	var all []*apisv1alpha1.APIBinding
	for _, s := range t {
		all = append(all, s.bindings...)
	}
	return all
}

// eachObject visits every object that tenants have stored of the resource that served defines.
func (t tenants) eachObject(ctx context.Context, served *apisv1alpha1.APIResourceSchema, visit func(*unstructured.Unstructured) error) error {
	resource := kubeschema.GroupVersionResource{Group: served.Spec.Group, Version: readableVersion(served), Resource: served.Spec.Names.Plural}
	for _, s := range t {
		// A shard on which nobody has the resource answers 404.
		if !slices.ContainsFunc(s.bindings, func(b *apisv1alpha1.APIBinding) bool { return boundSchema(b, schema.Resource(served)) != nil }) {
			continue
		}
		if resource.Version == "" {
			return fmt.Errorf("schema %s serves no version, so its objects cannot be read", served.Name)
		}
		if err := s.each(ctx, resource, visit); err != nil {
			return err
		}
	}
	return nil
}

// readableVersion is the storage version if that is served, and else the first that is.
func readableVersion(s *apisv1alpha1.APIResourceSchema) (name string) {
	for _, version := range s.Spec.Versions {
		if version.Served && (version.Storage || name == "") {
			name = version.Name
		}
	}
	return name
}

// each lists a resource across the shard's workspaces, one page at a time.
func (s *shard) each(ctx context.Context, resource kubeschema.GroupVersionResource, visit func(*unstructured.Unstructured) error) error {
	for opts := (metav1.ListOptions{Limit: pageSize}); ; {
		page, err := s.page(ctx, resource, opts)
		if err != nil {
			return fmt.Errorf("reading tenants' %s at %s: %w", resource.GroupResource(), s.url, err)
		}
		for i := range page.Items {
			if err := visit(&page.Items[i]); err != nil {
				return err
			}
		}
		if opts.Continue = page.GetContinue(); opts.Continue == "" {
			return nil
		}
	}
}

func (s *shard) page(ctx context.Context, resource kubeschema.GroupVersionResource, opts metav1.ListOptions) (page *unstructured.UnstructuredList, err error) {
	start := time.Now()
	err = poll.Until(ctx, func(ctx context.Context) (string, error) {
		page, err = s.client.Resource(resource).List(ctx, opts)
		if time.Since(start) < patienceFor(err) {
			return err.Error(), nil
		}
		return "", err
	})
	return page, err
}

// patienceFor returns how long a read that ended in err is worth repeating.
func patienceFor(err error) time.Duration {
	switch {
	case apierrors.IsNotFound(err), apierrors.IsInternalError(err), apierrors.IsServiceUnavailable(err):
		return settleTime
	case apierrors.IsForbidden(err):
		return denialTime
	}
	return 0
}

// boundSchema returns the schema with which a binding serves "<plural>.<group>", or nil.
func boundSchema(binding *apisv1alpha1.APIBinding, resource string) *apisv1alpha1.BoundAPIResourceSchema {
	for i, bound := range binding.Status.BoundResources {
		if resourceOf(bound.Schema.Name) == resource {
			return &binding.Status.BoundResources[i].Schema
		}
	}
	return nil
}

// resourceOf returns the "<plural>.<group>" in a schema's name.
func resourceOf(schemaName string) string {
	_, resource, _ := strings.Cut(schemaName, ".")
	return resource
}
