package provider

import (
	"encoding/json"
	"slices"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	annotationPrefix = "kcp-tender.github.io/"

	// historyAnnotation holds an export's history. It is written with each move, so
	// it never names a revision that a failed publish stored but nobody was served.
	historyAnnotation = annotationPrefix + "replaced-schemas"

	maxHistory = 20
)

// A history lists, for each change to an export, the schemas that it replaced. The latest is last.
type history [][]string

// historyOf takes a damaged annotation for an empty history: it only spares typing --to.
func historyOf(export *apisv1alpha1.APIExport) history {
	var h history
	if json.Unmarshal([]byte(export.Annotations[historyAnnotation]), &h) != nil {
		return nil
	}
	return h
}

func (h history) store(export *apisv1alpha1.APIExport) {
	if len(h) == 0 {
		delete(export.Annotations, historyAnnotation)
		return
	}
	data, _ := json.Marshal(h[max(0, len(h)-maxHistory):])
	metav1.SetMetaDataAnnotation(&export.ObjectMeta, historyAnnotation, string(data))
}

func remember(export *apisv1alpha1.APIExport, replaced []string) {
	if len(replaced) > 0 {
		append(historyOf(export), replaced).store(export)
	}
}

// previous returns the schema of a resource that was replaced last, or "".
func (h history) previous(resource string) string {
	for _, name := range slices.Backward(slices.Concat(h...)) {
		if resourceOf(name) == resource {
			return name
		}
	}
	return ""
}

// rewind forgets a schema that is served again, and those of its resource that came after it.
func (h history) rewind(name string) history {
	var kept history
	reached := false
	for _, replaced := range h {
		replaced = slices.DeleteFunc(slices.Clone(replaced), func(other string) bool {
			reached = reached || other == name
			return resourceOf(other) == resourceOf(name) && (reached || revisionOf(other) > revisionOf(name))
		})
		if len(replaced) > 0 {
			kept = append(kept, replaced)
		}
	}
	return kept
}
