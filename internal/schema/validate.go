package schema

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	crdvalidation "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kcp-tender/tender/internal/text"
)

// MaxSchemaSize is the size in bytes, as JSON, of the largest APIResourceSchema.
// etcd takes 1.5 MiB in one request, and kcp adds to what it is given.
const MaxSchemaSize = 1400 << 10

const maxProblemsShown = 10

var (
	namePrefixPattern = regexp.MustCompile(`^[a-z]([-a-z0-9]*[a-z0-9])?$`)
	// kcp allows these groups although a CRD could not have them.
	dotlessGroups = []string{"", "apps", "batch", "extensions", "policy", "autoscaling"}
)

// Validate returns why kcp would refuse to store s or to bind it, or nil.
func Validate(s *apisv1alpha1.APIResourceSchema) error {
	crd, err := toCRD(s)
	if err != nil {
		return err
	}
	return validateAs(s, crd)
}

// validateAs is Validate for a caller that already has the CRD that binding s would make.
func validateAs(s *apisv1alpha1.APIResourceSchema, crd *apiextensionsv1.CustomResourceDefinition) error {
	encoded, err := json.Marshal(s)
	if err != nil {
		return err
	}
	if len(encoded) > MaxSchemaSize {
		return fmt.Errorf("%s is too large for kcp: %d KiB, and the limit is %d KiB; drop old versions, or pick a smaller definition with --kind",
			line(s.Spec.Names.Kind), len(encoded)>>10, MaxSchemaSize>>10)
	}
	problems, err := crdProblems(*crd, StorageVersion(s))
	if err != nil {
		return err
	}
	if len(problems) == 0 {
		problems = kcpProblems(s)
	}
	if len(problems) == 0 {
		return nil
	}
	lines := make([]string, len(problems))
	for i, problem := range problems {
		// The value may be a whole schema.
		if _, short := problem.BadValue.(string); !short {
			problem.BadValue = field.OmitValueType{}
		}
		lines[i] = text.Message(problem.Error())
	}
	slices.Sort(lines)
	if more := len(lines) - maxProblemsShown; more > 0 {
		lines = append(lines[:maxProblemsShown], fmt.Sprintf("and %d more", more))
	}
	return errors.New("kcp would refuse " + line(s.Spec.Names.Kind) + ":\n  " + strings.Join(lines, "\n  "))
}

// crdProblems runs Kubernetes' own validation.
func crdProblems(external apiextensionsv1.CustomResourceDefinition, storageVersion string) (field.ErrorList, error) {
	if slices.Contains(dotlessGroups, external.Spec.Group) {
		external.Spec.Group = "dotless.example"
	}
	external.Name = external.Spec.Names.Plural + "." + external.Spec.Group
	external.Status.StoredVersions = []string{storageVersion}
	var crd apiextensions.CustomResourceDefinition
	if err := apiextensionsv1.Convert_v1_CustomResourceDefinition_To_apiextensions_CustomResourceDefinition(&external, &crd, nil); err != nil {
		return nil, err
	}
	return crdvalidation.ValidateCustomResourceDefinition(context.Background(), &crd), nil
}

// kcpProblems checks the rules that kcp adds to those of CRDs.
func kcpProblems(s *apisv1alpha1.APIResourceSchema) field.ErrorList {
	var problems field.ErrorList
	prefix, ok := strings.CutSuffix(s.Name, "."+Resource(s))
	if !ok || !namePrefixPattern.MatchString(prefix) || len(validation.IsDNS1123Subdomain(s.Name)) > 0 {
		problems = append(problems, field.Invalid(field.NewPath("metadata", "name"), s.Name,
			"must look like "+RevisionName(s, 1)+" and have at most 253 characters"))
	}
	if strings.HasSuffix(s.Spec.Group, apisv1alpha1.SchemeGroupVersion.Group) {
		problems = append(problems, field.Invalid(field.NewPath("spec", "group"), s.Spec.Group, "is reserved for kcp"))
	}
	if len(s.Spec.Versions) > 1 && s.Spec.Conversion == nil {
		problems = append(problems, field.Required(field.NewPath("spec", "conversion"), "when there are several versions"))
	}
	return problems
}
