package generate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	jsonpatch "github.com/evanphx/json-patch/v5"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
)

// draft is all that is filled in for one Application.
type draft struct {
	Template argov1.ApplicationSetTemplate `json:"template"`
	Patch    *string                       `json:"patch,omitempty"`
}

func (r *run) applications(ctx context.Context, override argov1.ApplicationSetTemplate, rows []Params) ([]*argov1.Application, error) {
	if r.set.Spec.TemplatePatch != nil && !r.set.Spec.GoTemplate {
		return nil, errors.New("spec.templatePatch needs goTemplate: true")
	}
	template, err := overridden(r.set.Spec.Template, *override.DeepCopy())
	if err != nil {
		return nil, err
	}
	drafts, err := expand[draft](ctx, r, draft{template, r.set.Spec.TemplatePatch}, rows)
	if err != nil {
		return nil, err
	}
	apps := make([]*argov1.Application, len(drafts))
	for i, d := range drafts {
		t, err := r.patched(d)
		if err != nil {
			return nil, wrap("spec.templatePatch", err)
		}
		if data, _ := json.Marshal(t); len(data) > maxApplicationBytes {
			return nil, fmt.Errorf("the Application %.100q is larger than the limit of %d KiB", t.Name, maxApplicationBytes>>10)
		}
		if t.Namespace != "" && t.Namespace != r.set.Namespace {
			r.note("the template's metadata.namespace has no effect")
		}
		apps[i] = &argov1.Application{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: r.set.Namespace, Name: t.Name, Labels: t.Labels, Annotations: t.Annotations, Finalizers: t.Finalizers,
			},
			Spec: t.Spec,
		}
	}
	return apps, nil
}

// overridden lets each field that override sets beat that of base. Maps are merged, and lists replaced.
func overridden(base, override argov1.ApplicationSetTemplate) (merged argov1.ApplicationSetTemplate, err error) {
	// These two are encoded even when they are empty.
	override.Spec.Project = cmp.Or(override.Spec.Project, base.Spec.Project)
	if own, main := override.Spec.Source, base.Spec.Source; own != nil && main != nil {
		own.RepoURL = cmp.Or(own.RepoURL, main.RepoURL)
	}
	var trees [2]Params
	for i, template := range []argov1.ApplicationSetTemplate{base, override} {
		if err := convert(template, &trees[i]); err != nil {
			return merged, err
		}
	}
	err = convert(overlay(trees[0], trees[1]), &merged)
	return merged, err
}

func convert(from, into any) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return decodeJSON(data, into)
}

// patched applies a draft's patch, which cannot move the Application to another project.
func (r *run) patched(d draft) (patched argov1.ApplicationSetTemplate, err error) {
	if d.Patch == nil {
		return d.Template, nil
	}
	changes, err := r.decodeYAML([]byte(*d.Patch))
	if err != nil || changes == nil {
		return d.Template, err
	}
	original, errOriginal := json.Marshal(d.Template)
	patch, errPatch := json.Marshal(changes)
	if err := cmp.Or(errOriginal, errPatch); err != nil {
		return patched, err
	}
	result, err := jsonpatch.MergePatch(original, patch)
	if err != nil {
		return patched, err
	}
	if err := decodeJSON(result, &patched); err != nil {
		return patched, err
	}
	if patched.Spec.Project != d.Template.Spec.Project {
		r.note("templatePatch cannot change spec.project")
		patched.Spec.Project = d.Template.Spec.Project
	}
	return patched, nil
}
