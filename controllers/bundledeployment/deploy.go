package bundledeployment

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/delivery/apply"
	"github.com/kcp-tender/tender/internal/delivery/target"
	"github.com/kcp-tender/tender/internal/fleet/manifest"
)

// deploy takes the cluster to a version. Every step can be repeated, and a pass that has to wait for a hook starts over.
func (p *pass) deploy(ctx context.Context, v *version) error {
	status, helm := &p.d.Status, ptr.Deref(p.d.Spec.Options.Helm, fleetv1.HelmOptions{})
	live, err := p.follow(ctx, "objects", v.refs(status.Resources))
	if err != nil {
		return err
	}
	objects, err := p.marks.claim(v.objects, live, helm.TakeOwnership)
	if err != nil {
		return failure(fleetv1.ReasonNotOwned, err)
	}
	var grown bool
	if status.Resources, grown = enlist(status.Resources, objects, live); grown {
		reportUnapplied(p.d, &setback{string(fleetv1.WaitApplied), errors.New("applying"), true})
		if err := p.save(ctx); err != nil {
			return err
		}
	}

	foundations, copies, rest := stages(p.outdated(objects, live))
	write := func(objects []object) error {
		changes := make([]apply.Change, len(objects))
		for i, obj := range objects {
			changes[i] = apply.Change{Desired: obj, Live: live[target.KeyOf(obj)], Options: apply.Options{Force: helm.Force}}
		}
		return p.write(ctx, changes)
	}
	event := "upgrade"
	if status.AppliedDeploymentID == "" {
		event = "install"
	}
	hooks := p.startHooks(v, live, event)
	for _, step := range []func() error{
		func() error { return write(foundations) },
		func() error { return p.prepareNamespace(ctx, live) },
		func() error { return write(copies) },
		func() error { return hooks.run(ctx, "pre") },
		func() error { return write(rest) },
		func() error { return p.prune(ctx, live, objects) },
		func() error { return hooks.run(ctx, "post") },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	status.AppliedDeploymentID, status.AppliedSequence, status.AppliedContext = p.d.Spec.DeploymentID, p.d.Spec.Sequence, v.context
	status.Hooks = fleetv1.HookProgress{OnDelete: len(hooksFor(v.hooks, "pre-delete"))+len(hooksFor(v.hooks, "post-delete")) > 0}
	return nil
}

// outdated leaves out the objects that were applied just so, and have not changed since.
func (p *pass) outdated(objects []object, live objectMap) []object {
	hashes := hashesOf(p.d.Status.Resources)
	return slices.DeleteFunc(slices.Clone(objects), func(obj object) bool {
		key := target.KeyOf(obj)
		if hashes[key] != hashOf(obj) {
			return false
		}
		difference, err := apply.Compare(obj, live[key], apply.CompareOptions{Manager: fieldManager})
		return err == nil && !difference.Modified
	})
}

// stages sets apart what hooks may need: namespaces and CRDs, and the copies of downstream resources.
func stages(objects []object) (foundations, copies, rest []object) {
	for _, obj := range objects {
		switch {
		case apply.IsCRD(obj), obj.GroupVersionKind().GroupKind() == namespaceKind:
			foundations = append(foundations, obj)
		case obj.GetAnnotations()[copyAnnotation] != "":
			copies = append(copies, obj)
		default:
			rest = append(rest, obj)
		}
	}
	return foundations, copies, rest
}

// write applies objects that the status lists, and notes there how each was applied.
func (p *pass) write(ctx context.Context, changes []apply.Change) error {
	if len(changes) == 0 {
		return nil
	}
	for i := range changes {
		changes[i].Manager = fieldManager
	}
	var failures []error
	written := map[target.Key]string{}
	for i, outcome := range apply.All(ctx, p.server, changes) {
		if key := target.KeyOf(changes[i].Desired); outcome.Err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", key, outcome.Err))
		} else {
			written[key] = hashOf(changes[i].Desired)
		}
	}
	for i, resource := range p.d.Status.Resources {
		if hash, is := written[refOf(resource.ResourceKey).Key]; is {
			p.d.Status.Resources[i].Hash = hash
		}
	}
	return firstOf(failures)
}

func firstOf(failures []error) error {
	switch len(failures) {
	case 0:
		return nil
	case 1:
		return failure(fleetv1.ReasonApplyFailed, failures[0])
	}
	return failure(fleetv1.ReasonApplyFailed, fmt.Errorf("%d objects failed, first %w", len(failures), failures[0]))
}

// prune deletes what the bundle applied, but for the objects that stay, and then lists only those.
func (p *pass) prune(ctx context.Context, live objectMap, staying []object) error {
	var failures []error
	for _, obj := range p.marks.doomed(p.d.Status.Resources, live, staying, p.d.Spec.Options.DeleteCRDResources) {
		if err := p.delete(ctx, obj); err != nil {
			failures = append(failures, err)
		}
	}
	if len(failures) == 0 {
		p.d.Status.Resources, _ = enlist(p.d.Status.Resources, staying, nil)
	}
	return firstOf(failures)
}

func (p *pass) delete(ctx context.Context, live object) error {
	options := apply.DeleteOptions{Propagation: metav1.DeletePropagationBackground, Marks: []string{fleetv1.SetIDAnnotation}}
	if err := apply.Delete(ctx, p.server, live, options); err != nil {
		return fmt.Errorf("deleting %s: %w", target.KeyOf(live), err)
	}
	return nil
}

// prepareNamespace creates and labels the bundle's namespace. That does not make it one of the bundle's objects.
func (p *pass) prepareNamespace(ctx context.Context, live objectMap) error {
	options, status := &p.d.Spec.Options, &p.d.Status
	name := manifest.Namespace(options)
	labelled := len(options.NamespaceLabels)+len(options.NamespaceAnnotations) > 0
	relabel, create := labelled || status.LabelledNamespace == name, ptr.Deref(options.CreateNamespace, true)
	if !relabel && (!create || name == metav1.NamespaceDefault || isInhabited(name, live)) {
		return nil
	}
	if err := p.putNamespace(ctx, name, relabel, create); err != nil {
		return failure(fleetv1.ReasonApplyFailed, fmt.Errorf("namespace %s: %w", name, err))
	}
	if status.LabelledNamespace = ""; labelled {
		status.LabelledNamespace = name
	}
	return nil
}

func isInhabited(namespace string, live objectMap) bool {
	for key := range live {
		if key.Namespace == namespace {
			return true
		}
	}
	return false
}

func (p *pass) putNamespace(ctx context.Context, name string, relabel, create bool) error {
	namespaces, err := p.server.Client(ctx, namespaceRef(name))
	if err != nil {
		return err
	}
	switch _, err := namespaces.Get(ctx, name, metav1.GetOptions{}); {
	case !relabel && (err == nil || apierrors.IsForbidden(err)):
		// An account that is confined to a namespace may not look at it.
		return nil
	case apierrors.IsNotFound(err) && !create:
		return errors.New("it does not exist, and createNamespace is false")
	case err != nil && !apierrors.IsNotFound(err):
		return err
	}
	namespace := &unstructured.Unstructured{}
	namespace.SetGroupVersionKind(namespaceKind.WithVersion("v1"))
	namespace.SetName(name)
	namespace.SetLabels(p.d.Spec.Options.NamespaceLabels)
	namespace.SetAnnotations(p.d.Spec.Options.NamespaceAnnotations)
	// With a manager for each bundle, a label goes when its bundle drops it, and no other does.
	_, err = namespaces.Apply(ctx, name, namespace, metav1.ApplyOptions{FieldManager: fieldManager + "-" + p.marks.hash[:8], Force: true})
	return err
}
