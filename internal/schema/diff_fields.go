package schema

import (
	"cmp"
	"maps"
	"slices"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"k8s.io/utils/ptr"
)

const (
	fieldRemoved         = "field removed"
	unknownFieldsDropped = "unknown fields are no longer kept"
)

// freeForm is the schema of a field that an object keeps without naming it.
var freeForm = props{XPreserveUnknownFields: new(true), Nullable: true}

// site is where in an object two schemas are being compared.
type site struct {
	path string
	// watched is set below a constraint that looks at a value as a whole, which a new default or null could break.
	watched bool
}

func (s site) field(name string) site { return site{fieldPath(s.path, name), s.watched} }
func (s site) item() site             { return site{s.path + anyItem, s.watched} }

func (d *differ) roots(from, to apisv1alpha1.APIResourceVersion) {
	before, errBefore := rootOf(from)
	after, errAfter := rootOf(to)
	if err := cmp.Or(errBefore, errAfter); err != nil {
		d.add(Breaking, "", "cannot be compared: %v", err)
		return
	}
	d.values(withStandardFields(*before), withStandardFields(*after), site{})
}

// withStandardFields spells out what every object has, whether or not its schema says so.
func withStandardFields(root props) props {
	properties := map[string]props{"apiVersion": {Type: "string"}, "kind": {Type: "string"}, "metadata": {Type: "object"}}
	maps.Copy(properties, root.Properties)
	metadata := properties["metadata"]
	names := map[string]props{"name": {Type: "string"}, "generateName": {Type: "string"}}
	maps.Copy(names, metadata.Properties)
	metadata.Properties = names
	properties["metadata"] = metadata
	root.Properties, root.Required = properties, without(root.Required, standardFields)
	return root
}

func typesOf(p *props) typeSet {
	if p.XIntOrString {
		return typeIntOrString
	}
	return cmp.Or(typeNames[p.Type], typeAny&^typeNull)
}

func typeName(p *props) string {
	if p.Type == "" && !p.XIntOrString {
		return "any"
	}
	return typesOf(p).String()
}

func keepsUnknown(p *props) bool { return ptr.Deref(p.XPreserveUnknownFields, false) }

func (d *differ) values(before, after props, where site) {
	path := displayPath(where.path)
	had, has := typesOf(&before), typesOf(&after)
	if had&^has != 0 {
		d.changed(Breaking, path, "type", typeName(&before), typeName(&after))
		return
	}
	if had != has {
		d.add(Warning, path, "type widened from %s to %s: clients may meet values that they cannot read", typeName(&before), typeName(&after))
	}
	before, after = withPlainEnum(before), withPlainEnum(after)
	switch {
	case before.Nullable && !after.Nullable:
		d.add(Breaking, path, "null is no longer allowed")
	case !before.Nullable && after.Nullable && (where.watched || after.Default != nil):
		d.add(Warning, path, "null is now kept, where it was dropped or defaulted")
	case !before.Nullable && after.Nullable:
		d.add(Safe, path, "null is now allowed")
	}
	if before.Description != after.Description || before.Title != after.Title {
		d.add(Safe, path, "description changed")
	}
	d.constraints(&before, &after, path)

	where.watched = where.watched || watchesContent(&after)
	if had.has(typeArray) {
		d.listType(&before, &after, path)
		if itemsOf(&after) != nil {
			d.values(itemSchema(&before), itemSchema(&after), where.item())
		}
	}
	// A value that became free-form keeps all its fields.
	if had.has(typeObject) && (had == has || len(after.Properties)+len(after.Required) > 0) {
		d.object(&before, &after, where)
	}
}

func watchesContent(p *props) bool {
	return len(p.XValidations)+len(p.Enum)+len(p.AllOf)+len(p.AnyOf)+len(p.OneOf) > 0 || p.Not != nil ||
		p.MaxProperties != nil || ptr.Deref(p.XListType, "") == "set"
}

// itemSchema takes into account that a list that keeps unknown fields does so for its items.
func itemSchema(list *props) props {
	items := ptr.Deref(itemsOf(list), freeForm)
	if keepsUnknown(list) {
		items.XPreserveUnknownFields = list.XPreserveUnknownFields
	}
	return items
}

// otherFields returns the schema of the fields that an object does not name, or nil if it drops them.
func otherFields(p *props) *props {
	switch {
	case valuesOf(p) != nil:
		return valuesOf(p)
	case keepsUnknown(p):
		return &freeForm
	case p.AdditionalProperties != nil && p.AdditionalProperties.Allows:
		// Any value is valid here, but the fields inside it are dropped.
		return &props{Nullable: true}
	}
	return nil
}

func (d *differ) object(before, after *props, where site) {
	path := displayPath(where.path)
	hadOthers, hasOthers := otherFields(before), otherFields(after)
	for _, name := range slices.Sorted(maps.Keys(before.Properties)) {
		field := where.field(name)
		switch now, kept := after.Properties[name]; {
		case kept:
			d.values(before.Properties[name], now, field)
		case valuesOf(after) != nil:
			d.values(before.Properties[name], *hasOthers, field)
		case hasOthers == &freeForm:
			d.add(Breaking, field.path, "field is now free-form: its values are kept, but no longer checked or defaulted")
		default:
			d.add(Breaking, field.path, fieldRemoved)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(after.Properties)) {
		if _, existed := before.Properties[name]; !existed {
			d.newField(hadOthers, after.Properties[name], where.field(name), slices.Contains(after.Required, name))
		}
	}
	d.required(before, after, where)

	switch {
	case hadOthers != nil && hasOthers == nil:
		d.add(Breaking, path, unknownFieldsDropped)
	case hadOthers == nil && hasOthers != nil:
		d.add(Safe, path, "unknown fields are now kept")
	case hadOthers != hasOthers && hasOthers != &freeForm && (valuesOf(before) != nil || valuesOf(after) != nil || keepsUnknown(before)):
		d.values(*hadOthers, *hasOthers, where.item())
		if keepsUnknown(hadOthers) && valuesOf(after) == nil {
			d.add(Breaking, where.item().path, unknownFieldsDropped)
		}
	case valuesOf(before) != nil:
		d.add(Warning, where.item().path, "values are no longer checked: clients may meet values that they cannot read")
	}
	switch {
	case !before.XEmbeddedResource && after.XEmbeddedResource:
		d.add(Breaking, path, "must now be a Kubernetes object")
	case before.XEmbeddedResource && !after.XEmbeddedResource && !keepsUnknown(after):
		d.add(Breaking, path, "no longer a Kubernetes object: its apiVersion, kind and metadata are dropped")
	case before.XEmbeddedResource && !after.XEmbeddedResource:
		d.add(Safe, path, "need no longer be a Kubernetes object")
	}
	d.changed(Warning, path, "merging in server-side apply", ptr.Deref(before.XMapType, "granular"), ptr.Deref(after.XMapType, "granular"))
}

// newField reports a field that before was one of the others, or unknown if others is nil.
func (d *differ) newField(others *props, field props, where site, required bool) {
	switch {
	case others != nil && others != &freeForm:
		d.values(*others, field, where)
	case required:
		// The new requirement is the change.
	case others != nil:
		d.add(Warning, where.path, "field added where unknown fields were kept: stored values of this name must now fit it")
	case field.Default != nil && where.watched:
		d.add(Warning, where.path, "field added with a default, which the rules above it must allow")
	default:
		d.add(Safe, where.path, "optional field added")
	}
}

func (d *differ) required(before, after *props, where site) {
	for _, name := range after.Required {
		wasRequired := slices.Contains(before.Required, name)
		hadDefault, hasDefault := before.Properties[name].Default != nil, after.Properties[name].Default != nil
		_, existed := before.Properties[name]
		_, exists := after.Properties[name]
		switch path := where.field(name).path; {
		case !wasRequired && hasDefault:
			d.add(Warning, path, "now required, and filled in by its default")
		case !wasRequired && existed:
			d.add(Breaking, path, "now required")
		case !wasRequired:
			d.add(Breaking, path, "new required field")
		case hadDefault && !hasDefault:
			d.add(Breaking, path, "required, and no longer filled in by a default")
		case !existed && exists && otherFields(before) == &freeForm:
			d.add(Warning, path, "field added where unknown fields were kept: stored values of this name must now fit it")
		}
	}
	for _, name := range without(before.Required, after.Required) {
		if _, exists := after.Properties[name]; exists || otherFields(after) != nil {
			d.add(Safe, where.field(name).path, "no longer required")
		}
	}
}

func (d *differ) listType(before, after *props, path string) {
	had, has := ptr.Deref(before.XListType, "atomic"), ptr.Deref(after.XListType, "atomic")
	switch {
	case had != has && has == "atomic":
		d.add(Warning, path, "list type changed from %s to atomic: server-side apply now replaces the whole list", had)
	case had != has:
		d.add(Breaking, path, "list type changed from %s to %s: duplicates are refused", had, has)
	case len(without(before.XListMapKeys, after.XListMapKeys)) > 0:
		d.add(Breaking, path, "list keys changed from %v to %v", before.XListMapKeys, after.XListMapKeys)
	case len(without(after.XListMapKeys, before.XListMapKeys)) > 0:
		d.add(Warning, path, "list keys changed from %v to %v", before.XListMapKeys, after.XListMapKeys)
	}
}
