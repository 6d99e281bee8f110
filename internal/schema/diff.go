package schema

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/kcp-tender/tender/internal/text"
)

// Class says what a change can do to tenants.
type Class string

// The classes of change.
const (
	// Safe: every object that was valid stays valid and whole.
	Safe Class = "safe"
	// Warning: the API behaves differently, or objects that used what it left open may be refused.
	Warning Class = "warning"
	// Breaking: objects or clients that kept to the old schema may be refused or lose data.
	Breaking Class = "breaking"
)

// Change is one difference between two revisions. Its texts are safe to print.
type Change struct {
	Class Class  `json:"class"`
	Kind  string `json:"kind"`
	// Version is empty for a change to the API as a whole.
	Version string `json:"version,omitempty"`
	// Path is the field, such as .spec.ports[*].name; it is empty for a change to no field.
	Path   string `json:"path,omitempty"`
	Reason string `json:"reason"`
}

func (c Change) String() string {
	return string(c.Class) + ": " + line(c.Kind, c.Version, c.Path) + ": " + c.Reason
}

// Only returns the changes of one class.
func Only(class Class, changes []Change) []Change {
	return slices.DeleteFunc(slices.Clone(changes), func(change Change) bool { return change.Class != class })
}

// Diff lists what changes for tenants when kcp moves them from one schema to the next.
// What it cannot prove harmless, such as a rewritten pattern, is breaking.
func Diff(from, to *apisv1alpha1.APIResourceSchema) []Change {
	d := differ{kind: to.Spec.Names.Kind}
	d.api(from, to)
	for _, before := range from.Spec.Versions {
		d.version = before.Name
		if after, ok := versionNamed(to, before.Name); ok {
			d.versionSettings(before, after)
			d.roots(before, after)
		} else {
			d.add(Breaking, "", "version removed")
		}
	}
	for _, after := range to.Spec.Versions {
		if _, ok := versionNamed(from, after.Name); !ok {
			d.version = after.Name
			d.add(Safe, "", "version added")
		}
	}
	d.storage(from, to)
	return d.changes
}

// DiffAll is Diff for two sets of schemas, which it pairs by group and kind, or else by resource.
func DiffAll(from, to []*apisv1alpha1.APIResourceSchema) []Change {
	var changes []Change
	added := slices.Clone(to)
	for _, before := range from {
		i := slices.IndexFunc(added, func(after *apisv1alpha1.APIResourceSchema) bool {
			return Resource(after) == Resource(before) || after.Spec.Group == before.Spec.Group && after.Spec.Names.Kind == before.Spec.Names.Kind
		})
		if i < 0 {
			changes = append(changes, Change{Class: Breaking, Kind: before.Spec.Names.Kind, Reason: Resource(before) + " removed"})
			continue
		}
		changes = append(changes, Diff(before, added[i])...)
		added = slices.Delete(added, i, i+1)
	}
	for _, after := range added {
		changes = append(changes, Change{Class: Safe, Kind: after.Spec.Names.Kind, Reason: Resource(after) + " added"})
	}
	return changes
}

func versionNamed(s *apisv1alpha1.APIResourceSchema, name string) (apisv1alpha1.APIResourceVersion, bool) {
	for _, version := range s.Spec.Versions {
		if version.Name == name {
			return version, true
		}
	}
	return apisv1alpha1.APIResourceVersion{}, false
}

type differ struct {
	kind, version string
	changes       []Change
}

func (d *differ) add(class Class, path, format string, args ...any) {
	d.changes = append(d.changes, Change{
		Class: class, Kind: d.kind, Version: d.version, Path: text.Message(path), Reason: text.Message(fmt.Sprintf(format, args...)),
	})
}

// changed adds a change if a setting differs.
func (d *differ) changed(class Class, path, what, before, after string) {
	if before != after {
		d.add(class, path, "%s changed from %s to %s", what, before, after)
	}
}

func (d *differ) api(from, to *apisv1alpha1.APIResourceSchema) {
	before, after := withServerDefaults(from), withServerDefaults(to)
	d.changed(Breaking, "", "group", before.Group, after.Group)
	d.changed(Breaking, "", "kind", before.Names.Kind, after.Names.Kind)
	d.changed(Breaking, "", "plural", before.Names.Plural, after.Names.Plural)
	d.changed(Breaking, "", "list kind", before.Names.ListKind, after.Names.ListKind)
	d.changed(Breaking, "", "scope", string(before.Scope), string(after.Scope))
	d.changed(Warning, "", "singular", before.Names.Singular, after.Names.Singular)
	d.members("short name", before.Names.ShortNames, after.Names.ShortNames)
	d.members("category", before.Names.Categories, after.Names.Categories)
	if after.NameValidation == defaultNameValidation {
		d.changed(Breaking, "", "name validation", before.NameValidation, after.NameValidation)
	} else {
		d.changed(Safe, "", "name validation", before.NameValidation, after.NameValidation)
	}
	if !reflect.DeepEqual(before.Conversion, after.Conversion) {
		d.add(Warning, "", "conversion between versions changed")
	}
}

func (d *differ) members(what string, before, after []string) {
	for _, name := range without(before, after) {
		d.add(Warning, "", "%s %s removed", what, name)
	}
	for _, name := range without(after, before) {
		d.add(Safe, "", "%s %s added", what, name)
	}
}

func (d *differ) versionSettings(before, after apisv1alpha1.APIResourceVersion) {
	switch {
	case before.Served && !after.Served:
		d.add(Breaking, "", "version no longer served")
	case !before.Served && after.Served:
		d.add(Safe, "", "version now served")
	}
	switch {
	case !before.Deprecated && after.Deprecated:
		d.add(Warning, "", "version deprecated")
	case before.Deprecated != after.Deprecated || !reflect.DeepEqual(before.DeprecationWarning, after.DeprecationWarning):
		d.add(Safe, "", "deprecation changed")
	}
	switch had, has := before.Subresources.Status != nil, after.Subresources.Status != nil; {
	case had && !has:
		d.add(Breaking, "", "status subresource removed")
	case !had && has:
		d.add(Warning, "", "status subresource added: writes to the object no longer change its status")
	}
	switch had, has := before.Subresources.Scale, after.Subresources.Scale; {
	case had != nil && has == nil:
		d.add(Breaking, "", "scale subresource removed")
	case !reflect.DeepEqual(had, has):
		d.add(Warning, "", "scale subresource added or changed: its fields must hold replica counts")
	}
	d.columns(before.AdditionalPrinterColumns, after.AdditionalPrinterColumns)
}

func (d *differ) columns(before, after []apiextensionsv1.CustomResourceColumnDefinition) {
	byName := func(columns []apiextensionsv1.CustomResourceColumnDefinition) map[string]apiextensionsv1.CustomResourceColumnDefinition {
		named := map[string]apiextensionsv1.CustomResourceColumnDefinition{}
		for _, column := range columns {
			named[column.Name] = column
		}
		return named
	}
	had, has := byName(before), byName(after)
	d.members("printer column", slices.Sorted(maps.Keys(had)), slices.Sorted(maps.Keys(has)))
	for _, old := range before {
		switch now, kept := has[old.Name]; {
		case !kept || old == now:
		case old.JSONPath != now.JSONPath || old.Type != now.Type:
			d.add(Warning, "", "printer column %s shows something else", old.Name)
		default:
			d.add(Safe, "", "printer column %s changed", old.Name)
		}
	}
}

// storage reports a new storage version, whose schema prunes what is written in every version.
func (d *differ) storage(from, to *apisv1alpha1.APIResourceSchema) {
	before, _ := versionNamed(from, StorageVersion(from))
	after, _ := versionNamed(to, StorageVersion(to))
	if before.Name == after.Name {
		return
	}
	d.version = ""
	d.changed(Warning, "", "storage version", before.Name, after.Name)
	if _, kept := versionNamed(to, before.Name); !kept || strategyOf(to) != conversionNone {
		return
	}
	across := differ{kind: d.kind, version: before.Name}
	across.roots(before, after)
	for _, change := range Only(Breaking, across.changes) {
		// Objects are validated in the version in which they are written, so only lost fields count.
		if change.Reason == fieldRemoved || strings.HasPrefix(change.Reason, unknownFieldsDropped) {
			change.Reason = "dropped when stored as " + after.Name
			d.changes = append(d.changes, change)
		}
	}
}

// without returns the values of a that are not in b.
func without(a, b []string) []string {
	inB := make(map[string]bool, len(b))
	for _, value := range b {
		inB[value] = true
	}
	return slices.DeleteFunc(slices.Clone(a), func(value string) bool { return inB[value] })
}
