package schema

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"github.com/kcp-tender/tender/internal/text"
)

// Checker tries stored objects against a schema. It is safe for concurrent use.
type Checker struct {
	versions map[string]*rules
	// storage is set if objects are stored in one version as they are, without a webhook.
	storage *rules
}

// Verdict is what a schema would do to an object. Its texts are safe to print.
type Verdict struct {
	// Refused holds each reason, as "<path>: <cause>", why the object could not be written as it is.
	Refused []string `json:"refused,omitempty"`
	// Lost holds the path of each field that would be dropped.
	Lost []string `json:"lost,omitempty"`
}

// OK reports whether the object would be accepted and kept whole.
func (v Verdict) OK() bool { return len(v.Refused)+len(v.Lost) == 0 }

// NewChecker compiles a schema once, for any number of objects.
func NewChecker(s *apisv1alpha1.APIResourceSchema) (*Checker, error) {
	checker := &Checker{versions: map[string]*rules{}}
	for _, version := range s.Spec.Versions {
		root, err := rootOf(version)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.Name, err)
		}
		compiled, err := compileRules(root, true)
		if err != nil {
			return nil, fmt.Errorf("%s, version %s: %w", s.Name, version.Name, err)
		}
		if version.Served {
			checker.versions[version.Name] = compiled
		}
		if version.Storage && strategyOf(s) == conversionNone {
			checker.storage = compiled
		}
	}
	return checker, nil
}

// Check runs what kcp would on a copy of the object, in the version that its
// apiVersion names. Rules that compare with oldSelf limit changes, not objects,
// and are not run.
func (c *Checker) Check(stored *unstructured.Unstructured) Verdict {
	version := stored.GroupVersionKind().Version
	served, ok := c.versions[version]
	if !ok {
		return Verdict{Refused: []string{text.Message(fmt.Sprintf(".apiVersion: the version %q is not served", version))}}
	}
	content := deepCopy(stored.Object)
	verdict := Verdict{Lost: served.prune(content)}
	verdict.Refused = served.validate(served.withDefaults(content))
	if c.storage != nil && c.storage != served {
		verdict.Lost = union(verdict.Lost, c.storage.prune(deepCopy(stored.Object)))
	}
	return verdict
}

func rootOf(version apisv1alpha1.APIResourceVersion) (*props, error) {
	root, err := version.GetSchema()
	if err != nil {
		return nil, fmt.Errorf("the schema of version %s: %w", version.Name, err)
	}
	if root == nil {
		return nil, fmt.Errorf("version %s has no schema", version.Name)
	}
	return root, nil
}

func strategyOf(s *apisv1alpha1.APIResourceSchema) apisv1alpha1.ConversionStrategyType {
	if s.Spec.Conversion == nil || len(s.Spec.Versions) < 2 {
		return conversionNone
	}
	return s.Spec.Conversion.Strategy
}

// rules are the steps that an API server takes on a value, for one schema.
type rules struct {
	isRoot     bool
	structural *structuralschema.Structural
	openAPI    validation.SchemaValidator
	cel        *cel.Validator
}

func compileRules(p *props, isRoot bool) (*rules, error) {
	var internal apiextensions.JSONSchemaProps
	if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(p, &internal, nil); err != nil {
		return nil, err
	}
	structural, err := structuralschema.NewStructural(&internal)
	if err != nil {
		return nil, err
	}
	openAPI, _, err := validation.NewSchemaValidator(&internal)
	if err != nil {
		return nil, err
	}
	return &rules{isRoot: isRoot, structural: structural, openAPI: openAPI, cel: cel.NewValidator(structural, isRoot, celconfig.PerCallLimit)}, nil
}

// prune drops the unknown fields of value and returns their paths.
func (r *rules) prune(value any) []string {
	lost := pruning.PruneWithOptions(value, r.structural, r.isRoot, structuralschema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})
	for i, path := range lost {
		lost[i] = text.Message("." + path)
	}
	return lost
}

// withDefaults changes value and returns it.
func (r *rules) withDefaults(value any) any {
	defaulting.PruneNonNullableNullsWithoutDefaults(value, r.structural)
	defaulting.Default(value, r.structural)
	return value
}

func (r *rules) validate(value any) []string {
	problems := validation.ValidateCustomResource(nil, value, r.openAPI)
	problems = append(problems, objectmeta.Validate(nil, value, r.structural, false)...)
	if fields, ok := value.(object); ok {
		problems = append(problems, listtype.ValidateListSetsAndMaps(nil, r.structural, fields)...)
	} else {
		// The library starts at an object.
		holder := &structuralschema.Structural{Properties: map[string]structuralschema.Structural{"": *r.structural}}
		problems = append(problems, listtype.ValidateListSetsAndMaps(nil, holder, object{"": value})...)
	}
	// Rules assume that types and limits hold.
	if len(problems) == 0 && r.cel != nil {
		problems, _ = r.cel.Validate(context.Background(), nil, r.structural, value, nil, celconfig.RuntimeCELCostBudget)
	}
	var reasons []string
	for _, problem := range problems {
		reasons = append(reasons, describeProblem(problem))
	}
	slices.Sort(reasons)
	return slices.Compact(reasons)
}

func describeProblem(problem *field.Error) string {
	path := strings.TrimPrefix(problem.Field, "<nil>")
	return text.Message("." + path + ": " + problem.ErrorBody())
}

func deepCopy(value any) any { return runtime.DeepCopyJSONValue(value) }
