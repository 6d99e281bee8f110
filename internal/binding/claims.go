package binding

import (
	"slices"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kcp-tender/tender/internal/text"
)

// State is a tenant's answer to a claim.
type State string

// The answers. An unanswered claim grants nothing.
const (
	Accepted   = State(apisv1alpha1.ClaimAccepted)
	Rejected   = State(apisv1alpha1.ClaimRejected)
	Unanswered = State("Unanswered")
)

// Claim is a provider's request for access to one resource, with the tenant's answer.
type Claim struct {
	Resource string `json:"resource"`
	State    State  `json:"state"`

	asked apisv1alpha1.PermissionClaim
}

// Grants says in words what accepting the claim allows. It takes no account of a
// resourceSelector, because kcp does not enforce one.
func (c Claim) Grants() string {
	if c.asked.Group == "" && c.asked.Resource == "secrets" {
		return "read, change and delete ALL Secrets in this workspace, not only those you name in its objects"
	}
	return "read, change and delete all " + c.Resource + " in this workspace"
}

// Claims pairs each claim that an export asks with its answer in a binding.
func Claims(asked []apisv1alpha1.PermissionClaim, binding *apisv1alpha1.APIBinding) []Claim {
	claims := make([]Claim, 0, len(asked))
	for _, ask := range asked {
		name := schema.GroupResource{Group: ask.Group, Resource: ask.Resource}.String()
		claim := Claim{Resource: text.Message(name), State: Unanswered, asked: explicit(ask)}
		for _, answer := range binding.Spec.PermissionClaims {
			switch {
			case !answer.EqualGRI(ask):
			case answer.State == apisv1alpha1.ClaimRejected:
				claim.State = Rejected
			// kcp v0.26 honours an acceptance only if it repeats the claim exactly.
			case equality.Semantic.DeepEqual(explicit(answer.PermissionClaim), claim.asked):
				claim.State = Accepted
			}
		}
		claims = append(claims, claim)
	}
	return claims
}

// explicit restores `all`, which newer kcp leaves out of a binding's status but requires in its spec.
func explicit(claim apisv1alpha1.PermissionClaim) apisv1alpha1.PermissionClaim {
	claim.All = claim.All || len(claim.ResourceSelector) == 0
	return claim
}

// InState returns the claims that have the given answer.
func InState(claims []Claim, state State) []Claim {
	return slices.DeleteFunc(slices.Clone(claims), func(c Claim) bool { return c.State != state })
}

// accept records a yes to each of claims, and leaves other answers as they are.
func accept(binding *apisv1alpha1.APIBinding, claims []Claim) {
	for _, claim := range claims {
		others := slices.DeleteFunc(binding.Spec.PermissionClaims, func(a apisv1alpha1.AcceptablePermissionClaim) bool {
			return a.EqualGRI(claim.asked)
		})
		binding.Spec.PermissionClaims = append(others,
			apisv1alpha1.AcceptablePermissionClaim{PermissionClaim: claim.asked, State: apisv1alpha1.ClaimAccepted})
	}
}
