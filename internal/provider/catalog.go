package provider

import (
	"fmt"
	"slices"
	"strings"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"

	"github.com/kcp-tender/tender/apiexports"
	"github.com/kcp-tender/tender/apiresourceschemas"
)

// Catalog is what a release of Tender can install.
type Catalog struct {
	Exports []*apisv1alpha1.APIExport
	Schemas []*apisv1alpha1.APIResourceSchema
}

// BuiltIn returns the catalog of this release.
func BuiltIn() (*Catalog, error) {
	exports, err := apiexports.All()
	if err != nil {
		return nil, err
	}
	schemas, err := apiresourceschemas.All()
	if err != nil {
		return nil, err
	}
	return &Catalog{Exports: exports, Schemas: schemas}, nil
}

// Names returns the names of the catalog's exports.
func (c *Catalog) Names() []string {
	names := make([]string, len(c.Exports))
	for i, export := range c.Exports {
		names[i] = export.Name
	}
	return names
}

// pick returns the named exports, or all of them when none is named.
func (c *Catalog) pick(names []string) ([]*apisv1alpha1.APIExport, error) {
	for _, name := range names {
		if !slices.Contains(c.Names(), name) {
			return nil, fmt.Errorf("there is no built-in export %q: choose among %s", name, strings.Join(c.Names(), ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(c.Exports), func(export *apisv1alpha1.APIExport) bool {
		return len(names) > 0 && !slices.Contains(names, export.Name)
	}), nil
}

// schemasOf returns copies of the schemas that export serves.
func (c *Catalog) schemasOf(export *apisv1alpha1.APIExport) ([]*apisv1alpha1.APIResourceSchema, error) {
	var schemas []*apisv1alpha1.APIResourceSchema
	for _, name := range export.Spec.LatestResourceSchemas {
		i := slices.IndexFunc(c.Schemas, func(s *apisv1alpha1.APIResourceSchema) bool { return s.Name == name })
		if i < 0 {
			return nil, fmt.Errorf("export %s names schema %s, which this build lacks: run `make generate`", export.Name, name)
		}
		schemas = append(schemas, c.Schemas[i].DeepCopy())
	}
	return schemas, nil
}
