package manifest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kcp-dev/logicalcluster/v3"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/delivery/render"
	"github.com/kcp-tender/tender/internal/fleet/bundle"
	"github.com/kcp-tender/tender/internal/fleet/targeting"
	"github.com/kcp-tender/tender/internal/fleet/values"
)

const (
	leftDelimiter = "${"
	labelPrefix   = "global.fleet.clusterLabels."
)

// Expand puts each cluster's name, labels and values into its Helm values, which are then plain.
// All templates run in one confined call. What fails for one cluster goes to its Err.
func (b Builder) Expand(ctx context.Context, targets []targeting.Target) error {
	var (
		waiting   []*expansion
		templates []render.Template
	)
	for i := range targets {
		target := &targets[i]
		if target.Err != nil || target.DoNotDeploy || target.Options.Helm == nil {
			continue
		}
		e, err := newExpansion(target)
		switch {
		case err != nil:
			target.Err = err
		case len(e.template.Texts) == 0:
			target.Err = e.finish(nil)
		default:
			waiting, templates = append(waiting, e), append(templates, e.template)
		}
	}
	if len(templates) == 0 {
		return nil
	}
	syntax := render.Syntax{Left: leftDelimiter, Right: "}", Options: []string{"missingkey=error"}}
	results, err := b.Renderer.Evaluate(ctx, logicalcluster.Name(b.Tenant), syntax, templates)
	if err != nil {
		return fmt.Errorf("the templates in helm.values: %w", err)
	}
	for i, e := range waiting {
		if err := results[i].Err; err != nil {
			e.target.Err = fmt.Errorf("a template in helm.values or templateValues: %w", err)
		} else {
			e.target.Err = e.finish(results[i].Texts)
		}
	}
	return nil
}

// expansion is one cluster's values on their way through the templates.
type expansion struct {
	target   *targeting.Target
	values   values.Map
	template render.Template
}

func newExpansion(target *targeting.Target) (*expansion, error) {
	helm := target.Options.Helm
	tree, err := values.FromRaw(helm.Values)
	if err != nil {
		return nil, fmt.Errorf("helm.values: %w", err)
	}
	e := &expansion{target: target, values: tree}
	if helm.DisablePreProcess {
		return e, nil
	}
	texts := map[string]bool{}
	note := func(text string) string {
		if strings.Contains(text, leftDelimiter) {
			texts[text] = true
		}
		return text
	}
	rewrite(tree, note, func(text string) any { return note(text) })
	for key, text := range helm.TemplateValues {
		note(key)
		note(text)
	}
	if e.template.Texts = slices.Sorted(maps.Keys(texts)); len(texts) > 0 {
		e.template.Data, err = templateData(target.Cluster.Cluster)
	}
	return e, err
}

// templateData is made of plain maps, which Sprig's get, hasKey and dig need.
func templateData(cluster *v1alpha1.Cluster) (values.Map, error) {
	clusterValues, err := values.FromRaw(cluster.Spec.TemplateValues)
	if err != nil {
		return nil, fmt.Errorf("the Cluster's templateValues: %w", err)
	}
	plain := func(texts map[string]string) values.Map {
		tree := values.Map{}
		for key, text := range texts {
			tree[key] = text
		}
		// The controllers' caches drop it, and a plan must see what they see.
		delete(tree, corev1.LastAppliedConfigAnnotation)
		return tree
	}
	return values.Map{
		"ClusterName":        cluster.Name,
		"ClusterNamespace":   cluster.Namespace,
		"ClusterLabels":      plain(cluster.Labels),
		"ClusterAnnotations": plain(cluster.Annotations),
		"ClusterValues":      clusterValues,
	}, nil
}

// finish stores the values, given the output of each of the template's texts.
func (e *expansion) finish(outputs []string) error {
	helm := e.target.Options.Helm
	output := func(text string) string {
		if i, found := slices.BinarySearch(e.template.Texts, text); found {
			return outputs[i]
		}
		return text
	}
	tree := rewrite(e.values, output, func(text string) any {
		if label, isLabel := strings.CutPrefix(text, labelPrefix); isLabel {
			return e.target.Cluster.Labels[label]
		}
		if result := output(text); result != text {
			return typed(text, result)
		}
		return text
	}).(values.Map)
	if helm.DisablePreProcess {
		helm.TemplateValues = nil
	}
	for _, key := range slices.Sorted(maps.Keys(helm.TemplateValues)) {
		value, err := values.Parse([]byte(output(helm.TemplateValues[key])))
		if err != nil {
			return fmt.Errorf("helm.templateValues.%s does not give YAML: %w", key, err)
		}
		tree[output(key)] = value
	}
	raw, err := values.ToRaw(tree)
	if err == nil && raw != nil && len(raw.Raw) > bundle.MaxSettingsBytes {
		err = fmt.Errorf("the templates make the values larger than the limit of %d KiB", bundle.MaxSettingsBytes>>10)
	}
	if err == nil {
		helm.Values, helm.TemplateValues = raw, nil
	}
	return err
}

// rewrite returns a copy of a tree with each key and each text replaced.
func rewrite(value any, key func(string) string, text func(string) any) any {
	switch value := value.(type) {
	case string:
		return text(value)
	case []any:
		list := make([]any, len(value))
		for i, item := range value {
			list[i] = rewrite(item, key, text)
		}
		return list
	case values.Map:
		tree := make(values.Map, len(value))
		// In order, so that the same one wins whenever two keys come out equal.
		for _, name := range slices.Sorted(maps.Keys(value)) {
			tree[key(name)] = rewrite(value[name], key, text)
		}
		return tree
	}
	return value
}

// typed reads a template's output as Fleet does, which runs templates in the values' YAML: where
// the template needs no quotes there, 3 is a number, "3" is text and [3] is a list. But
// output with a colon, a line break or a # in it stays text, rather than change the values' shape.
func typed(template, output string) any {
	written, err := yaml.Marshal(template)
	if err != nil || strings.ContainsAny(string(written[:1]), `"'|>`) {
		return output
	}
	value, err := values.Parse([]byte(output))
	trimmed := strings.TrimSpace(output)
	switch {
	case err != nil:
		return output
	case trimmed == "" || strings.ContainsAny(trimmed[:1], `"'[{`):
		return value
	case strings.ContainsAny(trimmed, " \t\n#&!") || trimmed == "---":
		return output
	}
	switch value.(type) {
	case string, []any, values.Map:
		return output
	}
	return value
}
