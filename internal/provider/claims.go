package provider

import (
	"fmt"
	"slices"
	"strings"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// ownClaimsAnnotation lists the claims that Install put on an export, to tell them from those that others did.
const ownClaimsAnnotation = annotationPrefix + "installed-claims"

// ParseClaim reads RESOURCE[.GROUP][:IDENTITY], such as secrets or roles.rbac.authorization.k8s.io.
func ParseClaim(s string) (apisv1alpha1.PermissionClaim, error) {
	claim := apisv1alpha1.PermissionClaim{All: true}
	name, identity, _ := strings.Cut(s, ":")
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return claim, fmt.Errorf("%q is not a claim: write a resource's plural and group, like secrets or roles.rbac.authorization.k8s.io", s)
	}
	claim.Resource, claim.Group, _ = strings.Cut(name, ".")
	claim.IdentityHash = identity
	return claim, nil
}

// unclaimed names those of claims that export does not ask yet; export may be nil.
func unclaimed(export *apisv1alpha1.APIExport, claims []apisv1alpha1.PermissionClaim) []string {
	var names []string
	for _, claim := range claims {
		if export == nil || !slices.ContainsFunc(export.Spec.PermissionClaims, claim.EqualGRI) {
			names = append(names, claim.String())
		}
	}
	return names
}

func addClaims(export *apisv1alpha1.APIExport, claims []apisv1alpha1.PermissionClaim) {
	for _, claim := range claims {
		if !slices.ContainsFunc(export.Spec.PermissionClaims, claim.EqualGRI) {
			export.Spec.PermissionClaims = append(export.Spec.PermissionClaims, claim)
		}
	}
}

// setOwnClaims adds a release's claims, and drops those that only an earlier release needed.
func setOwnClaims(export *apisv1alpha1.APIExport, claims []apisv1alpha1.PermissionClaim) {
	earlier := strings.Split(export.Annotations[ownClaimsAnnotation], ",")
	export.Spec.PermissionClaims = slices.DeleteFunc(export.Spec.PermissionClaims, func(claim apisv1alpha1.PermissionClaim) bool {
		return slices.Contains(earlier, claim.String()) && !slices.ContainsFunc(claims, claim.EqualGRI)
	})
	addClaims(export, claims)
	metav1.SetMetaDataAnnotation(&export.ObjectMeta, ownClaimsAnnotation, strings.Join(unclaimed(nil, claims), ","))
}
