package bundledeployment

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"

	"github.com/kcp-dev/logicalcluster/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/delivery/source"
	"github.com/kcp-tender/tender/internal/delivery/target"
	"github.com/kcp-tender/tender/internal/fleet/manifest"
	"github.com/kcp-tender/tender/internal/fleethub"
	"github.com/kcp-tender/tender/internal/workspace"
)

// maxObjects keeps the list of a bundle's objects within what kcp stores in one status.
const maxObjects = 3000

// version is what a cluster should have. Its objects have their namespaces and marks.
type version struct {
	// objects include the copies of downstream resources.
	objects []object
	hooks   []object
	// skipped names what was left out of the bundle, such as documents that are not Kubernetes objects.
	skipped []string
	// context stands for what the version rests on apart from the spec.
	context string
}

// refs names the version's objects, and then what was applied before.
func (v *version) refs(resources []fleetv1.BundleDeploymentResource) []target.Ref {
	if v == nil {
		return refsOf(resources)
	}
	return slices.Concat(target.RefsOf(v.objects), target.RefsOf(v.hooks), refsOf(resources))
}

// render fetches and renders the deployment. The engine's caches make that cheap after the first time.
func (p *pass) render(ctx context.Context) (*version, error) {
	from, options := p.source(), &p.d.Spec.Options
	repository, builder, err := p.access(ctx, from)
	if err != nil {
		return nil, ifUnusable(err)
	}
	copies, err := p.copies(ctx)
	if err != nil {
		return nil, ifUnusable(err)
	}
	checkout, err := p.Engine.Sources.Git(ctx, source.GitRequest{Repository: repository, Revision: from.Commit, MaxAge: source.FailureMemory})
	if err != nil {
		return nil, failure(fleetv1.ReasonSourceFailed, err)
	}
	defer checkout.Release()

	input := manifest.Input{CheckoutDir: checkout.Dir, Name: p.d.Spec.Bundle, Dir: from.Path, Digest: from.Digest, Options: options}
	ownValues, err := p.tellChart(ctx, &input, copies)
	if err != nil {
		return nil, failure(fleetv1.ReasonRenderFailed, err)
	}
	rendered, err := builder.Result(ctx, input)
	if err != nil {
		return nil, failure(fleetv1.ReasonRenderFailed, err)
	}
	err = manifest.Place(rendered.Objects, options, func(kind schema.GroupVersionKind) (bool, error) {
		resource, err := p.server.Resource(ctx, kind)
		return resource.Namespaced, err
	})
	if err != nil {
		return nil, failure(fleetv1.ReasonApplyFailed, err)
	}
	v, err := newVersion(append(copies, rendered.Objects...), p.marks)
	if err != nil {
		return nil, failure(fleetv1.ReasonRenderFailed, err)
	}
	v.skipped = rendered.Skipped
	v.context = fleethub.Hash(append(ownValues, p.server.Server())...)[:8]
	return v, nil
}

func newVersion(objects []object, m marks) (*version, error) {
	if len(objects) > maxObjects {
		return nil, fmt.Errorf("the bundle has %d objects, over the limit of %d; split it", len(objects), maxObjects)
	}
	v := &version{}
	seen := map[target.Key]bool{}
	for _, obj := range objects {
		m.putOn(obj)
		switch key := target.KeyOf(obj); {
		case key.Name == "":
			return nil, fmt.Errorf("a %s has only a generateName, and so could not be tracked; give it a name", key.Kind)
		case isHook(obj):
			v.hooks = append(v.hooks, obj)
		case seen[key]:
			return nil, fmt.Errorf("%s is in the bundle twice; remove one", key)
		default:
			seen[key] = true
			v.objects = append(v.objects, obj)
		}
	}
	return v, nil
}

// source prefers the Bundle's commit if that has the same files: it is on disk already, and an older one may have left the history.
func (p *pass) source() fleetv1.BundleSource {
	if b, found := p.Bundles.Get(fleethub.Beside(p.d, p.d.Spec.Bundle)); found && b.Spec.Source.Digest == p.d.Spec.Source.Digest {
		return b.Spec.Source
	}
	return p.d.Spec.Source
}

// access returns the GitRepo's credentials. Those for Git go only to the address that it now has.
func (p *pass) access(ctx context.Context, from fleetv1.BundleSource) (source.Repository, manifest.Builder, error) {
	repository := source.Repository{Tenant: logicalcluster.From(p.d).String(), URL: from.Repo}
	repo, found := p.GitRepos.Get(fleethub.Beside(p.d, from.GitRepo))
	if !found {
		return repository, p.AnonymousBuilder(p.d), nil
	}
	builder, err := p.Builder(ctx, repo, from.Path)
	if err == nil && repo.Spec.Repo == from.Repo {
		repository, err = p.Repository(ctx, repo)
	}
	return repository, builder, err
}

// copies returns the downstream resources as the cluster should have them.
func (p *pass) copies(ctx context.Context) (copies []object, _ error) {
	const field = "downstreamResources"
	options := &p.d.Spec.Options
	add := func(kind, name string, content any) error {
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(content)
		obj := &unstructured.Unstructured{Object: fields}
		obj.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(kind))
		obj.SetNamespace(manifest.Namespace(options))
		obj.SetName(name)
		annotate(obj, copyAnnotation, fmt.Sprintf("%s/%s/%s", logicalcluster.From(p.d), p.d.Namespace, name))
		copies = append(copies, obj)
		return err
	}
	names := func(kind string) []string {
		return slices.Compact(slices.Sorted(slices.Values(fleethub.Downstream(options, kind))))
	}
	for _, name := range names(fleethub.KindSecret) {
		secret, err := p.Secrets.Get(ctx, field, fleethub.Beside(p.d, name))
		if err == nil {
			err = add(fleethub.KindSecret, name, &corev1.Secret{Type: secret.Type, Data: secret.Data})
		}
		if err != nil {
			return nil, err
		}
	}
	for _, name := range names(fleethub.KindConfigMap) {
		configMap, err := p.ConfigMaps.Get(ctx, field, fleethub.Beside(p.d, name))
		if err == nil {
			err = add(fleethub.KindConfigMap, name, &corev1.ConfigMap{Data: configMap.Data, BinaryData: configMap.BinaryData})
		}
		if err != nil {
			return nil, err
		}
	}
	return copies, nil
}

// tellChart adds to the input what a chart reads of the cluster. It returns the values that are the cluster's own, as opposed to copies.
func (p *pass) tellChart(ctx context.Context, input *manifest.Input, copies []object) (ownValues []string, _ error) {
	if usesChart, err := input.UsesChart(); err != nil || !usesChart {
		return nil, err
	}
	info, err := p.server.Info(ctx)
	if err != nil {
		return nil, err
	}
	input.KubeVersion, input.APIVersions = info.Version, info.APIVersions

	references := manifest.References(input.Options)
	if len(references) == 0 {
		p.Engine.Targets.Unfollow(logicalcluster.From(p.d).String(), follower(workspace.RequestFor(p.d), "values"))
		return nil, nil
	}
	refs := make([]target.Ref, len(references))
	for i, reference := range references {
		refs[i] = target.Ref{Key: target.Key{Kind: reference.Kind, Namespace: reference.Namespace, Name: reference.Name}, Version: "v1"}
	}
	live, err := p.follow(ctx, "values", refs)
	if err != nil {
		return nil, err
	}
	for i, reference := range references {
		holder := live[refs[i].Key]
		// A copy is not on the cluster before the first apply, and is out of date there before a later one.
		copied := slices.IndexFunc(copies, func(c object) bool { return c.GetKind() == reference.Kind && c.GetName() == reference.Name })
		if copied >= 0 {
			holder = copies[copied]
		}
		values, err := valuesIn(holder, reference)
		if err != nil {
			return nil, err
		}
		if input.ValuesFrom = append(input.ValuesFrom, values); copied < 0 {
			ownValues = append(ownValues, string(values))
		}
	}
	return ownValues, nil
}

func valuesIn(holder object, reference manifest.Reference) ([]byte, error) {
	name := fmt.Sprintf("%s %s/%s", reference.Kind, reference.Namespace, reference.Name)
	if holder == nil {
		return nil, fmt.Errorf("helm.valuesFrom: the cluster has no %s", name)
	}
	text, found, _ := unstructured.NestedString(holder.Object, "data", reference.Key)
	if !found {
		return nil, fmt.Errorf("helm.valuesFrom: %s has no key %q", name, reference.Key)
	}
	if reference.Kind == fleethub.KindSecret {
		return base64.StdEncoding.DecodeString(text)
	}
	return []byte(text), nil
}
