package apply

import (
	"encoding/json"
	"reflect"
	"strings"
	"unicode"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/pmezard/go-difflib/difflib"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

const (
	contextLines = 3
	mask         = "***"
)

// Unified returns the difference as a unified diff of YAML, or "" if there is none. A Secret's values are masked.
func (d Difference) Unified() string {
	if !d.Modified {
		return ""
	}
	live, predicted := d.masked()
	// Writing to a string cannot fail.
	diff, _ := difflib.GetUnifiedDiffString(difflib.UnifiedDiff{
		A: linesOf(live), FromFile: "live", B: linesOf(predicted), ToFile: "desired", Context: contextLines,
	})
	// YAML escapes control characters, but not those that reorder a line on a terminal.
	return strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Cf, r) {
			return unicode.ReplacementChar
		}
		return r
	}, diff)
}

// MergePatch returns the JSON merge patch from the live object to the desired one, or ""
// if they do not differ or one is absent. A Secret's values are masked.
func (d Difference) MergePatch() string {
	if !d.Modified || d.Live == nil || d.Predicted == nil {
		return ""
	}
	live, predicted := d.masked()
	// Both were decoded from JSON objects, so neither step can fail.
	before, _ := json.Marshal(live.Object)
	after, _ := json.Marshal(predicted.Object)
	patch, _ := jsonpatch.CreateMergePatch(before, after)
	return string(patch)
}

func linesOf(obj *unstructured.Unstructured) []string {
	if obj == nil {
		return nil
	}
	data, _ := yaml.Marshal(obj.Object)
	return difflib.SplitLines(strings.TrimSuffix(string(data), "\n"))
}

// masked returns both sides. Those of a Secret show which values differ, and nothing of them.
func (d Difference) masked() (live, predicted *unstructured.Unstructured) {
	if !isSecret(d.Live) && !isSecret(d.Predicted) {
		return d.Live, d.Predicted
	}
	return maskedAgainst(d.Live, d.Predicted, " (live)"), maskedAgainst(d.Predicted, d.Live, " (desired)")
}

func maskedAgainst(secret, other *unstructured.Unstructured, side string) *unstructured.Unstructured {
	if secret == nil {
		return nil
	}
	var others map[string]any
	if other != nil {
		others, _ = other.Object["data"].(map[string]any)
	}
	secret = secret.DeepCopy()
	values, _ := secret.Object["data"].(map[string]any)
	for key, value := range values {
		values[key] = mask
		if otherValue, isShared := others[key]; isShared && !reflect.DeepEqual(value, otherValue) {
			values[key] = mask + side
		}
	}
	return secret
}
