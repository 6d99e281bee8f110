package schema

import (
	"cmp"
	"encoding/json"
	"fmt"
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

// WriteChanges writes the changes as rows of tab-separated cells, the worst first.
func WriteChanges(w io.Writer, changes []Change) {
	if len(changes) == 0 {
		fmt.Fprintln(w, "No changes.")
		return
	}
	fmt.Fprintln(w, "CLASS\tKIND\tVERSION\tPATH\tREASON")
	for _, class := range []Class{Breaking, Warning, Safe} {
		for _, change := range Only(class, changes) {
			fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\n", class, change.Kind, cmp.Or(change.Version, "-"), cmp.Or(change.Path, "-"), change.Reason)
		}
	}
}
