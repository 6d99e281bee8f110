package manifests

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// Inline reads the manifests that an operation carries in place of the sources. Its errors quote none of them.
func Inline(texts []string) (objects []*unstructured.Unstructured, err error) {
	for i, text := range texts {
		const lookAhead = 1024
		decoder, before := yaml.NewYAMLOrJSONDecoder(strings.NewReader(text), lookAhead), len(objects)
		for {
			var obj *unstructured.Unstructured
			err := decoder.Decode(&obj)
			if errors.Is(err, io.EOF) && len(objects) > before {
				break
			}
			if err != nil || obj != nil && (obj.GetAPIVersion() == "" || obj.GetName()+obj.GetGenerateName() == "") {
				return nil, fmt.Errorf("operation.sync.manifests[%d] must hold objects in JSON or YAML, each with an apiVersion, a kind and a name", i)
			}
			if obj != nil {
				objects = append(objects, obj)
			}
		}
	}
	return objects, nil
}
