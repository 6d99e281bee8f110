package apply

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// StampAnnotation records on each object what it was last applied as: a digest of its field names, a dot,
// and a digest of the whole. With it, the server's defaults are told from fields that were removed
// from the source, without a dry run and without a copy of the object.
const StampAnnotation = "kcp-tender.github.io/applied"

// serverFields are the metadata that only the server sets. Exported manifests often carry them.
var serverFields = []string{
	"creationTimestamp", "deletionGracePeriodSeconds", "deletionTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid",
}

// logicalClusterAnnotation is set by kcp on every object that it serves.
const logicalClusterAnnotation = "kcp.io/cluster"

// prepare returns a copy of a desired object, in the form in which the server stores it.
func prepare(desired *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	// The way through JSON gives every number the type that it has in a live object.
	obj := &unstructured.Unstructured{}
	data, err := json.Marshal(desired.Object)
	if err == nil {
		err = utiljson.Unmarshal(data, &obj.Object)
	}
	if err != nil {
		return nil, fmt.Errorf("%s %s holds a value that JSON cannot express", desired.GetKind(), desired.GetName())
	}
	dropServerFields(obj)
	// A controller fills in the rules of an aggregated role.
	if obj.GetKind() == "ClusterRole" && obj.Object["aggregationRule"] != nil {
		delete(obj.Object, "rules")
	}
	if isSecret(obj) {
		return obj, foldStringData(obj)
	}
	return obj, nil
}

func dropServerFields(obj *unstructured.Unstructured) {
	metadata, _ := obj.Object["metadata"].(map[string]any)
	for _, field := range serverFields {
		delete(metadata, field)
	}
	annotations, _ := metadata["annotations"].(map[string]any)
	delete(annotations, StampAnnotation)
	delete(annotations, logicalClusterAnnotation)
	for _, field := range []string{"annotations", "labels"} {
		if isEmpty(metadata[field]) {
			delete(metadata, field)
		}
	}
}

// foldStringData moves a Secret's stringData into its data. Applied as stringData, a key could never be removed again.
func foldStringData(secret *unstructured.Unstructured) error {
	folded := map[string]any{}
	for _, field := range []string{"data", "stringData"} {
		values, isMap := secret.Object[field].(map[string]any)
		if !isMap && secret.Object[field] != nil {
			return fmt.Errorf("%s of Secret %s is not a map of keys to text", field, secret.GetName())
		}
		for key, value := range values {
			written, isText := value.(string)
			if !isText && value != nil {
				return fmt.Errorf("%s.%s of Secret %s is not text: put it in quotes", field, key, secret.GetName())
			}
			plain := []byte(written)
			if field == "data" {
				var err error
				if plain, err = base64.StdEncoding.DecodeString(written); err != nil {
					return fmt.Errorf("data.%s of Secret %s is not base64: encode it, or move it to stringData", key, secret.GetName())
				}
			}
			folded[key] = base64.StdEncoding.EncodeToString(plain)
		}
		delete(secret.Object, field)
	}
	if len(folded) > 0 {
		secret.Object["data"] = folded
	}
	return nil
}

// A stamp is the value of StampAnnotation.
type stamp struct{ shape, whole string }

func stampOf(prepared *unstructured.Unstructured) stamp {
	s := stamp{shape: shortDigest(appendShape(nil, prepared.Object))}
	// A digest would let anyone who sees a Secret's metadata test guesses at its values.
	if !isSecret(prepared) {
		data, _ := json.Marshal(prepared.Object)
		s.whole = shortDigest(data)
	}
	return s
}

func stampOn(live *unstructured.Unstructured) stamp {
	shape, whole, _ := strings.Cut(stringAt(live, "metadata", "annotations", StampAnnotation), ".")
	return stamp{shape, whole}
}

func (s stamp) String() string { return s.shape + "." + s.whole }

func shortDigest(data []byte) string {
	sum := sha256.Sum256(data)
	return base64.RawURLEncoding.EncodeToString(sum[:9])
}

// appendShape writes a value's field names and list lengths.
func appendShape(shape []byte, value any) []byte {
	switch value := value.(type) {
	case map[string]any:
		shape = append(shape, '{')
		for _, name := range slices.Sorted(maps.Keys(value)) {
			if value[name] != nil {
				shape = appendShape(fmt.Appendf(shape, "%q", name), value[name])
			}
		}
		return append(shape, '}')
	case []any:
		shape = append(shape, '[')
		for _, item := range value {
			shape = appendShape(shape, item)
		}
		return append(shape, ']')
	}
	return append(shape, ',')
}
