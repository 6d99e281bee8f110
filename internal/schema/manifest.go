package schema

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensionsv1beta1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "sigs.k8s.io/json"
)

const (
	kindCRD    = "CustomResourceDefinition"
	kindSchema = "APIResourceSchema"
)

// isManifest reports whether the document is a Kubernetes object rather than a schema of one.
func (d *document) isManifest() bool {
	_, hasKind := d.root["kind"].(string)
	return hasKind
}

// addManifest imports a CRD or an APIResourceSchema. One that kcp would take
// stays as it is; any other is made structural first.
func (m *importer) addManifest(d *document) error {
	if d.root["kind"] != kindCRD && d.root["kind"] != kindSchema {
		return nil
	}
	if kind := textAt(d.root, "spec", "names", "kind"); kind != "" && !m.options.picks(kind) {
		m.passedOver = append(m.passedOver, kind)
		return nil
	}
	found, err := m.readManifest(d)
	if err == nil {
		err = Validate(found.schema)
	}
	if err != nil && d.root["kind"] == kindCRD {
		var notes []Note
		if notes, err = m.restructure(d); err != nil {
			return err
		}
		if found, err = m.readManifest(d); err == nil {
			found.notes = append(found.notes, notes...)
			err = Validate(found.schema)
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", d, err)
	}
	return m.add(found)
}

func (m *importer) readManifest(d *document) (imported, error) {
	if d.root["kind"] == kindSchema {
		s, err := m.readSchema(d.root)
		return imported{schema: s, from: d}, err
	}
	crd, err := readCRD(d.root)
	if err != nil {
		return imported{}, err
	}
	if err := m.completeNames(&crd.Spec.Group, &crd.Spec.Names, &crd.Spec.Scope, false); err != nil {
		return imported{}, err
	}
	s, notes, err := FromCRD(crd)
	return imported{schema: s, notes: notes, from: d}, err
}

func (m *importer) readSchema(root object) (*apisv1alpha1.APIResourceSchema, error) {
	var s apisv1alpha1.APIResourceSchema
	if err := decodeManifest(root, &s); err != nil {
		return nil, err
	}
	name := textAt(root, "metadata", "name")
	if err := m.completeNames(&s.Spec.Group, &s.Spec.Names, &s.Spec.Scope, strings.HasSuffix(name, "."+coreGroupName)); err != nil {
		return nil, err
	}
	if len(s.Spec.Versions) > 1 && s.Spec.Conversion == nil {
		s.Spec.Conversion = &apisv1alpha1.CustomResourceConversion{Strategy: conversionNone}
	}
	s.SetGroupVersionKind(apisv1alpha1.SchemeGroupVersion.WithKind(kindSchema))
	s.Name = cmp.Or(name, RevisionName(&s, 1))
	return &s, nil
}

func (m *importer) completeNames(group *string, crdNames *apiextensionsv1.CustomResourceDefinitionNames, scope *apiextensionsv1.ResourceScope, core bool) error {
	n, err := m.options.complete(names{group: *group, core: core, kind: crdNames.Kind, plural: crdNames.Plural, scope: string(*scope)})
	*group, crdNames.Kind, crdNames.Plural, *scope = n.group, n.kind, n.plural, apiextensionsv1.ResourceScope(n.scope)
	crdNames.Singular = cmp.Or(crdNames.Singular, strings.ToLower(n.kind))
	crdNames.ListKind = cmp.Or(crdNames.ListKind, n.kind+"List")
	return err
}

func isOldCRD(root object) bool {
	return root["apiVersion"] == apiextensionsv1beta1.SchemeGroupVersion.String()
}

func readCRD(root object) (*apiextensionsv1.CustomResourceDefinition, error) {
	var crd apiextensionsv1.CustomResourceDefinition
	if !isOldCRD(root) {
		return &crd, decodeManifest(root, &crd)
	}
	var old apiextensionsv1beta1.CustomResourceDefinition
	if err := decodeManifest(root, &old); err != nil {
		return nil, err
	}
	if keepsUnknownFields(root) {
		return nil, errors.New("the CRD keeps unknown fields")
	}
	apiextensionsv1beta1.SetDefaults_CustomResourceDefinitionSpec(&old.Spec)
	if textAt(root, "spec", "scope") == "" {
		old.Spec.Scope = ""
	}
	var internal apiextensions.CustomResourceDefinition
	if err := apiextensionsv1beta1.Convert_v1beta1_CustomResourceDefinition_To_apiextensions_CustomResourceDefinition(&old, &internal, nil); err != nil {
		return nil, err
	}
	return &crd, apiextensionsv1.Convert_apiextensions_CustomResourceDefinition_To_v1_CustomResourceDefinition(&internal, &crd, nil)
}

// keepsUnknownFields reports whether a CRD has pruning off, as v1beta1 has by default.
func keepsUnknownFields(root object) bool {
	setting := at(root, "spec", "preserveUnknownFields")
	return isOldCRD(root) && setting != false
}

// decodeManifest is strict, since a misspelt field would silently change the API.
// It leaves out the status, and the metadata that belongs to another server.
func decodeManifest(root object, into any) error {
	root = maps.Clone(root)
	delete(root, "status")
	var metadata metav1.ObjectMeta
	if approval := textAt(root, "metadata", "annotations", apiextensionsv1.KubeAPIApprovedAnnotation); approval != "" {
		metav1.SetMetaDataAnnotation(&metadata, apiextensionsv1.KubeAPIApprovedAnnotation, approval)
	}
	root["metadata"] = metadata
	data, err := json.Marshal(root)
	if err != nil {
		return err
	}
	unknown, err := kjson.UnmarshalStrict(data, into, kjson.DisallowUnknownFields)
	if err == nil && len(unknown) > 0 {
		err = fmt.Errorf("%w; mend or remove it (%s)", unknown[0], textAboveHint)
	}
	return err
}

// restructure replaces each schema in a CRD with a structural one.
func (m *importer) restructure(d *document) ([]Note, error) {
	spec, ok := d.root["spec"].(object)
	if !ok {
		return nil, fmt.Errorf("%s: the CRD has no spec", d)
	}
	how := dialect{crd: true, prunes: !keepsUnknownFields(d.root)}
	var notes []Note
	replace := func(holder object, key, pointer, version string) error {
		source := node{document: d, pointer: pointer + "/" + key + "/openAPIV3Schema", value: at(holder, key, "openAPIV3Schema")}
		if source.value == nil {
			source.value = object{"x-kubernetes-preserve-unknown-fields": true}
		}
		converted, err := m.convert(source, how)
		if err != nil {
			return err
		}
		root, found, err := m.emit(source, converted, how, names{kind: textAt(spec, "names", "kind"), version: version})
		holder[key], notes = object{"openAPIV3Schema": root}, append(notes, found...)
		return err
	}
	versions, _ := spec["versions"].([]any)
	if isOldCRD(d.root) {
		spec["preserveUnknownFields"] = false
		if spec["validation"] != nil || len(versions) == 0 {
			err := replace(spec, "validation", "/spec", "")
			return notes, err
		}
	}
	for i, version := range versions {
		if version, ok := version.(object); ok {
			if err := replace(version, "schema", fmt.Sprintf("/spec/versions/%d", i), textAt(version, "name")); err != nil {
				return nil, err
			}
		}
	}
	return notes, nil
}

// at returns the value under a path of keys, or nil.
func at(value any, keys ...string) any {
	for _, key := range keys {
		fields, _ := value.(object)
		value = fields[key]
	}
	return value
}

func textAt(value any, keys ...string) string {
	text, _ := at(value, keys...).(string)
	return text
}
