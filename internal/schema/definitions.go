package schema

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/version"
)

const gvkKeyword = "x-kubernetes-group-version-kind"

var builtInPattern = regexp.MustCompile(`^io\.k8s\.(api|apimachinery|apiextensions-apiserver|kube-aggregator)\.`)

// definition is a schema in an OpenAPI or JSON Schema document that is to become one version of a kind.
type definition struct {
	node
	names names
}

// definitionsIn picks the schemas to import from a document.
func (m *importer) definitionsIn(d *document) []definition {
	var kinds, builtIn, picked []definition
	for _, holder := range []node{d.node().child("definitions"), d.node().child("$defs"), d.node().child("components").child("schemas")} {
		for _, key := range holder.keys() {
			def := definition{node: holder.child(key)}
			def.names = declaredNames(def.value)
			def.names.kind = cmp.Or(def.names.kind, key[strings.LastIndex(key, ".")+1:])
			switch {
			case m.options.Kind != "" && (m.options.picks(def.names.kind) || key == m.options.Kind):
				picked = append(picked, def)
			case m.options.Kind != "" || !m.isKind(def):
				m.passedOver = append(m.passedOver, def.names.kind)
			case builtInPattern.MatchString(key):
				builtIn = append(builtIn, def)
			default:
				kinds = append(kinds, def)
			}
		}
	}
	// Kubernetes' own kinds are in a document because its other kinds use them, if it has any.
	if len(kinds) == 0 {
		kinds = builtIn
	}

	root := definition{node: d.node(), names: declaredNames(d.root)}
	isPart := m.files.referenced[d] && !m.allReferenced(d)
	switch {
	case isPart && root.names.kind == "":
		return slices.DeleteFunc(append(picked, kinds...), func(def definition) bool { return def.names.group == "" })
	case !describesValue(d.root):
		return append(picked, kinds...)
	case root.names.kind != "" && m.options.picks(root.names.kind):
		return []definition{root}
	case len(picked) > 0:
		return picked
	case root.names.kind != "":
		m.passedOver = append(m.passedOver, root.names.kind)
		return nil
	case len(kinds) > 0 && d.root["properties"] == nil:
		// The root only lists the kinds.
		return kinds
	}
	return []definition{root}
}

// allReferenced reports whether d is the first of documents that all refer to each other.
func (m *importer) allReferenced(d *document) bool {
	return d == m.files.given[0] && !slices.ContainsFunc(m.files.given, func(other *document) bool { return !m.files.referenced[other] })
}

// describesValue tells a JSON Schema from a bag of definitions and from other YAML.
func describesValue(root object) bool {
	for _, keyword := range []string{"properties", "patternProperties", "additionalProperties", "$ref", "allOf", "anyOf", "oneOf"} {
		if root[keyword] != nil {
			return true
		}
	}
	_, isType := typeNames[textAt(root, "type")]
	hasDefinitions := root["definitions"] != nil || root["$defs"] != nil
	return !hasDefinitions && (isType || root["$schema"] != nil)
}

// declaredNames reads the group, version and kind that a schema states.
func declaredNames(schema any) names {
	declared := at(schema, gvkKeyword)
	if list, ok := declared.([]any); ok && len(list) > 0 {
		declared = list[0]
	}
	if kind := textAt(declared, "kind"); kind != "" {
		return names{group: textAt(declared, "group"), core: at(declared, "group") == "", version: textAt(declared, "version"), kind: kind}
	}
	return names{}
}

// withConstants fills in names from an apiVersion and a kind that can have only one value.
func (n names) withConstants(s *shape) names {
	if group, version, ok := strings.Cut(s.property("apiVersion").constant(), "/"); ok {
		n.group, n.version = cmp.Or(n.group, group), cmp.Or(n.version, version)
	}
	n.kind = cmp.Or(s.property("kind").constant(), n.kind)
	return n
}

// isKind tells objects from their parts and lists, which generators give a group, version and kind too.
func (m *importer) isKind(def definition) bool {
	fields := sets.New(def.child("properties").keys()...)
	parts := def.child("allOf")
	for _, key := range parts.keys() {
		part := parts.child(key)
		if ref := textAt(part.value, "$ref"); ref != "" {
			// A broken reference adds no fields here, and is reported if the definition is used.
			part, _ = m.files.resolve(part, ref)
		}
		for _, name := range []string{"apiVersion", "kind", "metadata"} {
			if at(part.value, "properties", name) != nil {
				fields.Insert(name)
			}
		}
	}
	isList := fields.Has("items") && !fields.Has("spec") && strings.HasSuffix(def.names.kind, "List")
	return fields.HasAll("apiVersion", "kind", "metadata") && !isList &&
		!strings.HasSuffix(textAt(def.value, "properties", "metadata", "$ref"), ".ListMeta")
}

// withPaths fills in the plural and the scope from the path at which an OpenAPI document creates the kind.
func (n names) withPaths(d *document) names {
	paths := d.node().child("paths")
	for _, url := range paths.keys() {
		created := declaredNames(at(paths.value, url, "post"))
		if created.kind != "" && created.kind == n.kind && created.group == n.group && !strings.Contains(url, "{name}") {
			n.plural, n.scope = path.Base(url), string(apiextensionsv1.ClusterScoped)
			if strings.Contains(url, "{namespace}") {
				n.scope = string(apiextensionsv1.NamespaceScoped)
			}
		}
	}
	return n
}

// draft is a CRD that is being put together, a version at a time.
type draft struct {
	crd   apiextensionsv1.CustomResourceDefinition
	notes []Note
	from  *document
}

// addDefinitions converts the definitions, and joins those of one kind as its versions.
func (m *importer) addDefinitions(definitions []definition) error {
	var drafts []*draft
	for _, def := range definitions {
		n, converted, notes, err := m.convertDefinition(def)
		if err != nil {
			return err
		}
		if converted == nil {
			continue
		}
		i := slices.IndexFunc(drafts, func(d *draft) bool { return d.crd.Spec.Group == n.group && d.crd.Spec.Names.Kind == n.kind })
		if i < 0 {
			i, drafts = len(drafts), append(drafts, newDraft(n, def.document))
		}
		if err := drafts[i].addVersion(def, *converted, notes); err != nil {
			return err
		}
	}
	for _, d := range drafts {
		versions := d.crd.Spec.Versions
		slices.SortFunc(versions, func(a, b apiextensionsv1.CustomResourceDefinitionVersion) int {
			return version.CompareKubeAwareVersionStrings(b.Name, a.Name)
		})
		versions[0].Storage = true
		s, notes, err := fromCRD(&d.crd)
		if err == nil {
			err = validateAs(s, &d.crd)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", d.from, err)
		}
		if err := m.add(imported{schema: s, notes: append(d.notes, notes...), from: d.from}); err != nil {
			return err
		}
	}
	return nil
}

func newDraft(n names, from *document) *draft {
	d := &draft{from: from}
	d.crd.Spec = apiextensionsv1.CustomResourceDefinitionSpec{
		Group: n.group,
		Scope: apiextensionsv1.ResourceScope(n.scope),
		Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: n.kind, Plural: n.plural},
	}
	if strings.HasSuffix("."+n.group, ".k8s.io") || strings.HasSuffix("."+n.group, ".kubernetes.io") {
		// These groups need the annotation, and only a CRD can bring its own.
		d.crd.Annotations = map[string]string{apiextensionsv1.KubeAPIApprovedAnnotation: "unapproved, imported from a schema"}
	}
	return d
}

func (d *draft) addVersion(def definition, next apiextensionsv1.CustomResourceDefinitionVersion, notes []Note) error {
	for _, earlier := range d.crd.Spec.Versions {
		if earlier.Name != next.Name {
			continue
		}
		if jsonText(earlier) == jsonText(next) {
			return nil
		}
		return def.errorf("%s %s is also defined in %s; give only one of the files, or the definition's full name to --kind",
			line(d.crd.Spec.Names.Kind), line(next.Name), d.from.file)
	}
	d.crd.Spec.Versions, d.notes = append(d.crd.Spec.Versions, next), append(d.notes, notes...)
	return nil
}

// convertDefinition returns no version for a schema that turns out to be of a kind that --kind did not pick.
func (m *importer) convertDefinition(def definition) (names, *apiextensionsv1.CustomResourceDefinitionVersion, []Note, error) {
	n := def.names
	how := dialect{generated: at(def.value, gvkKeyword) != nil}
	s, err := m.convert(def.node, how)
	if err != nil {
		return n, nil, nil, err
	}
	if s.isKind() {
		n = n.withConstants(s)
	} else {
		s = s.asSpec()
	}
	if def.pointer == "" && n.kind != "" && !m.options.picks(n.kind) {
		m.passedOver = append(m.passedOver, n.kind)
		return n, nil, nil, nil
	}
	if n, err = m.options.complete(n.withPaths(def.document)); err != nil {
		return n, nil, nil, fmt.Errorf("%s: %w", def.document, err)
	}
	root, notes, err := m.emit(def.node, s, how, n)
	if err != nil {
		return n, nil, nil, err
	}
	converted := &apiextensionsv1.CustomResourceDefinitionVersion{
		Name: n.version, Served: true, Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: root},
	}
	if root.Properties["status"].Type == "object" {
		converted.Subresources = &apiextensionsv1.CustomResourceSubresources{Status: &apiextensionsv1.CustomResourceSubresourceStatus{}}
	}
	return n, converted, notes, nil
}
