// Package schema turns CRDs, OpenAPI definitions and JSON Schemas into kcp
// APIResourceSchemas, compares two revisions of one, and tries stored objects
// against one. It never uses the network.
package schema

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"k8s.io/apimachinery/pkg/api/equality"
)

const (
	coreGroupName         = "core"
	defaultNameValidation = "DNS1123Subdomain"
)

var revisionPattern = regexp.MustCompile(`^[a-z][-a-z0-9]*-([1-9][0-9]{0,8})\.`)

// Resource returns "<plural>.<group>", which all revisions of a schema share.
func Resource(s *apisv1alpha1.APIResourceSchema) string {
	if s.Spec.Group == "" {
		return s.Spec.Names.Plural + "." + coreGroupName
	}
	return s.Spec.Names.Plural + "." + s.Spec.Group
}

// RevisionName returns the name that s has as the given revision:
// "<storage version>-<revision>.<plural>.<group>".
func RevisionName(s *apisv1alpha1.APIResourceSchema, revision int) string {
	return fmt.Sprintf("%s-%d.%s", StorageVersion(s), revision, Resource(s))
}

// ParseRevision returns the number in a name that RevisionName made. kcp allows
// other names too; for those it returns false.
func ParseRevision(name string) (int, bool) {
	match := revisionPattern.FindStringSubmatch(name)
	if match == nil {
		return 0, false
	}
	revision, err := strconv.Atoi(match[1])
	return revision, err == nil
}

// StorageVersion returns the name of the version in which kcp stores objects.
func StorageVersion(s *apisv1alpha1.APIResourceSchema) string {
	for _, version := range s.Spec.Versions {
		if version.Storage {
			return version.Name
		}
	}
	return ""
}

// Equal reports whether two schemas have the same spec, whatever their names.
// A schema equals the copy that kcp returns, with its defaults and its key order.
func Equal(a, b *apisv1alpha1.APIResourceSchema) bool {
	return equality.Semantic.DeepEqual(canonicalSpec(a), canonicalSpec(b))
}

func canonicalSpec(s *apisv1alpha1.APIResourceSchema) apisv1alpha1.APIResourceSchemaSpec {
	spec := withServerDefaults(s)
	spec.Versions = slices.Clone(spec.Versions)
	for i := range spec.Versions {
		spec.Versions[i].Schema.Raw = canonicalJSON(spec.Versions[i].Schema.Raw)
	}
	return spec
}

// withServerDefaults returns a shallow copy of the spec, with one spelling for each setting.
func withServerDefaults(s *apisv1alpha1.APIResourceSchema) apisv1alpha1.APIResourceSchemaSpec {
	spec := s.Spec
	if spec.NameValidation == "" {
		spec.NameValidation = defaultNameValidation
	}
	if strategyOf(s) == conversionNone {
		spec.Conversion = nil
	}
	return spec
}

// canonicalJSON sorts keys and drops spaces. What is not JSON stays as it is.
func canonicalJSON(raw []byte) []byte {
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	var value any
	if decoder.Decode(&value) != nil {
		return raw
	}
	sorted, err := json.Marshal(value)
	if err != nil {
		return raw
	}
	return sorted
}
