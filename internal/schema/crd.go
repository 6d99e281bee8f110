package schema

import (
	"fmt"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

const (
	conversionNone    = apisv1alpha1.ConversionStrategyType(apiextensionsv1.NoneConverter)
	conversionWebhook = apisv1alpha1.ConversionStrategyType(apiextensionsv1.WebhookConverter)
)

// FromCRD returns revision 1 of the APIResourceSchema that serves the same API
// as crd, and a note for each thing that kcp cannot do. It does not validate.
func FromCRD(crd *apiextensionsv1.CustomResourceDefinition) (*apisv1alpha1.APIResourceSchema, []Note, error) {
	return fromCRD(crd.DeepCopy())
}

// fromCRD leaves crd as kcp will have it.
func fromCRD(crd *apiextensionsv1.CustomResourceDefinition) (*apisv1alpha1.APIResourceSchema, []Note, error) {
	apiextensionsv1.SetDefaults_CustomResourceDefinitionSpec(&crd.Spec)
	var notes []Note
	note := func(version, path, message string) {
		notes = append(notes, Note{Kind: crd.Spec.Names.Kind, Version: version, Path: path, Message: message})
	}

	conversion := crd.Spec.Conversion
	crd.Spec.Conversion = nil
	switch {
	case len(crd.Spec.Versions) <= 1:
	case conversion.Strategy == apiextensionsv1.WebhookConverter && !hasWebhookURL(conversion):
		note("", "", "kcp calls conversion webhooks by URL only, so the strategy is None: versions differ only in apiVersion")
		crd.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.NoneConverter}
	default:
		crd.Spec.Conversion = conversion
	}
	for _, version := range crd.Spec.Versions {
		if len(version.SelectableFields) > 0 {
			note(version.Name, "", "selectableFields dropped: kcp does not offer them")
		}
	}

	// kcp's converter wants a valid name; Validate explains a bad one better.
	crd.Name = "unnamed"
	converted, err := apisv1alpha1.CRDToAPIResourceSchema(crd, "revision")
	if err != nil {
		return nil, nil, fmt.Errorf("converting the CRD of %s: %w", crd.Spec.Names.Kind, err)
	}
	converted.SetGroupVersionKind(apisv1alpha1.SchemeGroupVersion.WithKind(kindSchema))
	converted.Name = RevisionName(converted, 1)
	if approval, ok := crd.Annotations[apiextensionsv1.KubeAPIApprovedAnnotation]; ok {
		converted.Annotations = map[string]string{apiextensionsv1.KubeAPIApprovedAnnotation: approval}
	}
	return converted, notes, nil
}

func hasWebhookURL(conversion *apiextensionsv1.CustomResourceConversion) bool {
	webhook := conversion.Webhook
	return webhook != nil && webhook.ClientConfig != nil && webhook.ClientConfig.URL != nil
}

// toCRD returns the CRD that kcp makes when a workspace binds s.
func toCRD(s *apisv1alpha1.APIResourceSchema) (*apiextensionsv1.CustomResourceDefinition, error) {
	crd := &apiextensionsv1.CustomResourceDefinition{
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{Group: s.Spec.Group, Names: s.Spec.Names, Scope: s.Spec.Scope},
	}
	crd.Annotations = s.Annotations
	for _, version := range s.Spec.Versions {
		root, err := version.GetSchema()
		if err != nil {
			return nil, fmt.Errorf("the schema of version %s: %w", version.Name, err)
		}
		crd.Spec.Versions = append(crd.Spec.Versions, apiextensionsv1.CustomResourceDefinitionVersion{
			Name: version.Name, Served: version.Served, Storage: version.Storage,
			Deprecated: version.Deprecated, DeprecationWarning: version.DeprecationWarning,
			Schema:                   &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: root},
			Subresources:             &version.Subresources,
			AdditionalPrinterColumns: version.AdditionalPrinterColumns,
		})
	}
	if conversion := s.Spec.Conversion; conversion != nil {
		crd.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.ConversionStrategyType(conversion.Strategy)}
		if webhook := conversion.Webhook; conversion.Strategy == conversionWebhook && webhook != nil && webhook.ClientConfig != nil {
			crd.Spec.Conversion.Webhook = &apiextensionsv1.WebhookConversion{
				ConversionReviewVersions: webhook.ConversionReviewVersions,
				ClientConfig:             &apiextensionsv1.WebhookClientConfig{URL: &webhook.ClientConfig.URL, CABundle: webhook.ClientConfig.CABundle},
			}
		}
	}
	return crd, nil
}
