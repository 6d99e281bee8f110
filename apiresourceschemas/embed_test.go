package apiresourceschemas

import (
	"testing"

	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

func TestEveryFieldHasADescription(t *testing.T) {
	schemas, err := All()
	require.NoError(t, err)
	require.NotEmpty(t, schemas)
	for _, s := range schemas {
		for _, version := range s.Spec.Versions {
			root, err := version.GetSchema()
			require.NoError(t, err)
			require.NotEmpty(t, root.Description, s.Name)
			// Kubernetes forbids a description here, and supplies its own.
			delete(root.Properties, "metadata")
			require.Empty(t, undescribed(root, ""), "%s, version %s: give these fields a comment", s.Name, version.Name)
		}
	}
}

func undescribed(props *apiextensionsv1.JSONSchemaProps, path string) []string {
	var paths []string
	for name, field := range props.Properties {
		if field.Description == "" {
			paths = append(paths, path+"."+name)
		}
		paths = append(paths, undescribed(&field, path+"."+name)...)
	}
	if props.Items != nil {
		paths = append(paths, undescribed(props.Items.Schema, path+"[*]")...)
	}
	if props.AdditionalProperties != nil && props.AdditionalProperties.Schema != nil {
		paths = append(paths, undescribed(props.AdditionalProperties.Schema, path+"[*]")...)
	}
	return paths
}
