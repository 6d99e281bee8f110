// Package apiresourceschemas holds every revision of Tender's own schemas.
// `make generate` writes them from the Go types under apis/.
package apiresourceschemas

import (
	"embed"
	"fmt"
	"io/fs"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"sigs.k8s.io/yaml"
)

//go:embed *.yaml
var files embed.FS

// All returns every revision of every schema, sorted by name. An APIExport
// names the ones that are current.
func All() ([]*apisv1alpha1.APIResourceSchema, error) {
	names, err := fs.Glob(files, "*.yaml")
	if err != nil {
		return nil, err
	}
	schemas := make([]*apisv1alpha1.APIResourceSchema, len(names))
	for i, name := range names {
		data, err := files.ReadFile(name)
		if err != nil {
			return nil, err
		}
		if err := yaml.UnmarshalStrict(data, &schemas[i]); err != nil {
			return nil, fmt.Errorf("reading the built-in schema %s: %w", name, err)
		}
	}
	return schemas, nil
}
