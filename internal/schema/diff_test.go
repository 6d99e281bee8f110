package schema

import (
	"path/filepath"
	"strings"
	"testing"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

func TestFieldChanges(t *testing.T) {
	const (
		text     = "{type: string}"
		empty    = "{type: object}"
		withA    = "{type: object, properties: {a: {type: string}}}"
		needsA   = "{type: object, required: [a], properties: {a: {type: string}}}"
		defaultA = "{type: object, required: [a], properties: {a: {type: string, default: x}}}"
		open     = "{type: object, x-kubernetes-preserve-unknown-fields: true}"
		textMap  = "{type: object, additionalProperties: {type: string}}"
		list     = "{type: array, items: {type: string}}"
	)
	// Each row gives the worst class and its path going from a to b, then the worst class going back.
	for _, c := range []struct {
		a, b  string
		class Class
		path  string
		back  Class
	}{
		{withA, empty, Breaking, ".a", Safe},
		{empty, needsA, Breaking, ".a", Breaking},
		{withA, needsA, Breaking, ".a", Safe},
		{withA, defaultA, Warning, ".a", Warning},
		{defaultA, needsA, Breaking, ".a", Warning},
		{open, empty, Breaking, "", Safe},
		{open, "{type: object, x-kubernetes-preserve-unknown-fields: true, properties: {a: {type: string}}}", Warning, ".a", Breaking},
		{open, textMap, Breaking, "[*]", Warning},
		{textMap, withA, Breaking, "", Safe},
		{textMap, "{type: object, additionalProperties: {type: integer}}", Breaking, "[*]", Breaking},
		{"{type: object, maxProperties: 1}", "{type: object, maxProperties: 1, properties: {a: {type: string, default: x}}}", Warning, ".a", Breaking},
		{text, "{type: integer}", Breaking, "", Breaking},
		{"{type: number}", "{type: integer}", Breaking, "", Warning},
		{"{x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}]}", text, Breaking, "", Warning},
		{"{x-kubernetes-preserve-unknown-fields: true}", withA, Breaking, "", Warning},
		{"{type: string, nullable: true}", text, Breaking, "", Safe},
		{text, "{type: string, description: New.}", Safe, "", Safe},
		{text, "{type: string, enum: [a]}", Breaking, "", Safe},
		{"{type: string, enum: [a, b]}", "{type: string, enum: [b]}", Breaking, "", Safe},
		{"{type: string, nullable: true, allOf: [{enum: [a, b]}]}", "{type: string, nullable: true, allOf: [{enum: [a]}]}", Breaking, "", Safe},
		{text, "{type: string, pattern: a}", Breaking, "", Safe},
		{"{type: string, pattern: a}", "{type: string, pattern: b}", Breaking, "", Breaking},
		{"{type: string, maxLength: 5}", "{type: string, maxLength: 4}", Breaking, "", Safe},
		{text, "{type: string, minLength: 1}", Breaking, "", Safe},
		{text, "{type: string, format: date-time}", Breaking, "", Safe},
		{"{type: integer, format: int64}", "{type: integer, format: int32}", Breaking, "", Safe},
		{"{type: integer, minimum: 0}", "{type: integer, minimum: 1}", Breaking, "", Safe},
		{"{type: integer, maximum: 5}", "{type: integer, maximum: 5, exclusiveMaximum: true}", Breaking, "", Safe},
		{"{type: integer, multipleOf: 2}", "{type: integer, multipleOf: 4}", Breaking, "", Safe},
		{"{type: string, default: a}", "{type: string, default: b}", Warning, "", Warning},
		{list, "{type: array, items: {type: string, maxLength: 1}}", Breaking, "[*]", Safe},
		{list, "{type: array, maxItems: 3, items: {type: string}}", Breaking, "", Safe},
		{list, "{type: array, x-kubernetes-list-type: set, items: {type: string}}", Breaking, "", Warning},
		{empty, "{type: object, x-kubernetes-map-type: atomic}", Warning, "", Warning},
		{open, "{type: object, x-kubernetes-preserve-unknown-fields: true, x-kubernetes-embedded-resource: true}", Breaking, "", Safe},
		{"{type: string, anyOf: [{pattern: a}, {pattern: b}]}", "{type: string, anyOf: [{pattern: a}]}", Breaking, "", Safe},
		{text, "{type: string, not: {pattern: a}}", Breaking, "", Safe},
		{text, "{type: string, x-kubernetes-validations: [{rule: self == oldSelf}]}", Warning, "", Safe},
		{text, `{type: string, x-kubernetes-validations: [{rule: "self != 'oldSelf'"}]}`, Breaking, "", Safe},
		{text, "{type: string, x-kubernetes-validations: [{rule: oldSelf.hasValue(), optionalOldSelf: true}]}", Breaking, "", Safe},
	} {
		t.Run(c.a+" to "+c.b, func(t *testing.T) {
			a, b := widgetSchema(t, c.a), widgetSchema(t, c.b)
			forth := worst(t, Diff(a, b))
			require.Equal(t, c.class, forth.Class, forth)
			require.Equal(t, ".spec"+c.path, forth.Path, forth)
			require.Equal(t, "v1", forth.Version)
			back := worst(t, Diff(b, a))
			require.Equal(t, c.back, back.Class, back)
			require.Empty(t, Diff(b, b))
		})
	}
}

func worst(t *testing.T, changes []Change) Change {
	t.Helper()
	require.NotEmpty(t, changes)
	return append(append(Only(Breaking, changes), Only(Warning, changes)...), changes...)[0]
}

func TestAPIChanges(t *testing.T) {
	type spec = apisv1alpha1.APIResourceSchemaSpec
	for reason, c := range map[string]struct {
		edit        func(*spec)
		class, back Class
	}{
		"scope changed from Namespaced to Cluster": {func(s *spec) { s.Scope = apiextensionsv1.ClusterScoped }, Breaking, Breaking},
		"kind changed from Widget to Gadget":       {func(s *spec) { s.Names.Kind = "Gadget" }, Breaking, Breaking},
		"short name w added":                       {func(s *spec) { s.Names.ShortNames = []string{"w"} }, Safe, Warning},
		"version no longer served":                 {func(s *spec) { s.Versions[0].Served = false }, Breaking, Safe},
		"version deprecated":                       {func(s *spec) { s.Versions[0].Deprecated = true }, Warning, Safe},
		"version added": {func(s *spec) {
			s.Versions = append(s.Versions, apisv1alpha1.APIResourceVersion{Name: "v2", Schema: s.Versions[0].Schema})
		}, Safe, Breaking},
		"status subresource added": {func(s *spec) {
			s.Versions[0].Subresources.Status = &apiextensionsv1.CustomResourceSubresourceStatus{}
		}, Warning, Breaking},
		"printer column Size added": {func(s *spec) {
			s.Versions[0].AdditionalPrinterColumns = []apiextensionsv1.CustomResourceColumnDefinition{{Name: "Size"}}
		}, Safe, Warning},
	} {
		before := widgetSchema(t, "{type: object}")
		after := before.DeepCopy()
		c.edit(&after.Spec)
		changes := Diff(before, after)
		require.Len(t, changes, 1, reason)
		require.Contains(t, changes[0].Reason, reason)
		require.Equal(t, c.class, changes[0].Class, reason)
		require.Equal(t, c.back, worst(t, Diff(after, before)).Class, reason)
	}
}

// withNewStorageVersion returns s with the schema of next as its storage version v2.
func withNewStorageVersion(s, next *apisv1alpha1.APIResourceSchema) *apisv1alpha1.APIResourceSchema {
	s = s.DeepCopy()
	s.Spec.Versions = append(s.Spec.Versions, next.Spec.Versions[0])
	s.Spec.Versions[0].Storage, s.Spec.Versions[1].Name = false, "v2"
	return s
}

func TestAFieldThatBecomesFreeFormIsNotCalledLost(t *testing.T) {
	before := widgetSchema(t, "{type: object, properties: {a: {type: string}}}")
	open := widgetSchema(t, "{type: object, x-kubernetes-preserve-unknown-fields: true}")
	require.Contains(t, worst(t, Diff(before, open)).Reason, "its values are kept")
	require.Empty(t, Only(Breaking, Diff(before, withNewStorageVersion(before, open))))
}

func TestStorageVersionThatLacksAField(t *testing.T) {
	before := widgetSchema(t, "{type: object, properties: {a: {type: string}}}")
	require.Equal(t, Warning, worst(t, Diff(before, withNewStorageVersion(before, before))).Class)
	require.Equal(t, Change{Class: Breaking, Kind: "Widget", Version: "v1", Path: ".spec.a", Reason: "dropped when stored as v2"},
		worst(t, Diff(before, withNewStorageVersion(before, widgetSchema(t, "{type: object}")))))
}

func TestDiffFiles(t *testing.T) {
	const closed = "{type: object, additionalProperties: false, properties: {a: {type: string}}}"
	dir := writeFiles(t, map[string]string{
		"crd.yaml":  widgetCRD("{type: object, properties: {a: {type: string}}}"),
		"file.yaml": closed,
		"both.yaml": definitionsFile,
	})
	diff := func(from, stdin string) []Change {
		changes, err := DiffFiles(filepath.Join(dir, from), "-", strings.NewReader(stdin), Options{})
		require.NoError(t, err)
		return changes
	}
	require.Empty(t, diff("crd.yaml", closed), "a schema with no names takes those of the other")
	require.Equal(t, []Change{{Class: Breaking, Kind: "Object", Version: "v1alpha1", Path: ".spec.a", Reason: "type changed from string to boolean"}},
		diff("file.yaml", strings.Replace(closed, "string", "boolean", 1)))
	require.Equal(t, []Change{
		{Class: Breaking, Kind: "WishList", Reason: "wishlists.example.com removed"},
		{Class: Safe, Kind: "Duck", Reason: "ducks.example.com added"},
	}, diff("both.yaml", strings.ReplaceAll(definitionsFile, "WishList", "Duck")))
}
