package schema

import (
	"encoding/json"
	"io"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// WriteYAML writes the schemas as a stream of YAML documents.
func WriteYAML(w io.Writer, schemas ...*apisv1alpha1.APIResourceSchema) error {
	for i, s := range schemas {
		document, err := yaml.Marshal(s)
		if err != nil {
			return err
		}
		if i > 0 {
			document = append([]byte("---\n"), document...)
		}
		if _, err := w.Write(document); err != nil {
			return err
		}
	}
	return nil
}

// WriteJSON writes one schema as an object and several as a List, as kubectl does.
func WriteJSON(w io.Writer, schemas ...*apisv1alpha1.APIResourceSchema) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if len(schemas) == 1 {
		return encoder.Encode(schemas[0])
	}
	return encoder.Encode(struct {
		metav1.TypeMeta
		Items []*apisv1alpha1.APIResourceSchema `json:"items"`
	}{metav1.TypeMeta{APIVersion: "v1", Kind: "List"}, schemas})
}
