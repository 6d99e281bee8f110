// Package apiexports holds the APIExport of each service that Tender provides.
package apiexports

import (
	"embed"
	"fmt"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"sigs.k8s.io/yaml"
)

//go:embed *.yaml
var files embed.FS

// All returns every export, ordered by name.
func All() ([]*apisv1alpha1.APIExport, error) {
	entries, err := files.ReadDir(".")
	if err != nil {
		return nil, err
	}
	exports := make([]*apisv1alpha1.APIExport, len(entries))
	for i, entry := range entries {
		data, err := files.ReadFile(entry.Name())
		if err != nil {
			return nil, err
		}
		if err := yaml.UnmarshalStrict(data, &exports[i]); err != nil {
			return nil, fmt.Errorf("%s: %w", entry.Name(), err)
		}
	}
	return exports, nil
}
