package binding

import (
	"context"
	"io"
	"testing"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	conditionsv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/third_party/conditions/apis/conditions/v1alpha1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

func TestParseReference(t *testing.T) {
	for _, s := range []string{"root:provider:eraser.sh", ":root:provider:eraser.sh"} {
		ref, err := ParseReference(s)
		require.NoError(t, err)
		require.Equal(t, "root:provider", ref.Path.String())
		require.Equal(t, "eraser.sh", ref.Export)
	}
	for _, s := range []string{"", "eraser.sh", ":eraser.sh", "root:", "*:eraser.sh", "root:a/b:eraser.sh", "root:Eraser"} {
		_, err := ParseReference(s)
		require.ErrorContains(t, err, "does not name an export", s)
	}
}

func TestClaimsPairsAsksWithAnswers(t *testing.T) {
	secrets := apisv1alpha1.GroupResource{Resource: "secrets"}
	all := apisv1alpha1.PermissionClaim{GroupResource: secrets, All: true}
	one := apisv1alpha1.PermissionClaim{GroupResource: secrets, ResourceSelector: []apisv1alpha1.ResourceSelector{{Name: "one"}}}
	for name, c := range map[string]struct {
		asked, answered apisv1alpha1.PermissionClaim
		answer, want    State
	}{
		"accepted":                    {all, all, Accepted, Accepted},
		"status leaves out all":       {apisv1alpha1.PermissionClaim{GroupResource: secrets}, all, Accepted, Accepted},
		"widened since":               {all, one, Accepted, Unanswered},
		"rejected in another form":    {all, one, Rejected, Rejected},
		"answer for another identity": {all, apisv1alpha1.PermissionClaim{GroupResource: secrets, All: true, IdentityHash: "ab"}, Accepted, Unanswered},
	} {
		t.Run(name, func(t *testing.T) {
			b := &apisv1alpha1.APIBinding{}
			b.Spec.PermissionClaims = []apisv1alpha1.AcceptablePermissionClaim{{PermissionClaim: c.answered, State: apisv1alpha1.AcceptablePermissionClaimState(c.answer)}}
			asked := []apisv1alpha1.PermissionClaim{c.asked}
			require.Equal(t, c.want, Claims(asked, b)[0].State)

			accept(b, Claims(asked, b))
			require.Equal(t, Accepted, Claims(asked, b)[0].State)
			require.Equal(t, all, b.Spec.PermissionClaims[len(b.Spec.PermissionClaims)-1].PermissionClaim)
		})
	}
}

func TestAskCanBeInterrupted(t *testing.T) {
	silent, keyboard := io.Pipe()
	defer keyboard.Close()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	yes, err := NewPrompt(silent, io.Discard).Claims(ctx, Reference{}, nil)
	require.ErrorIs(t, err, context.Canceled)
	require.False(t, yes)
}

func TestANamingConflictIsNotHiddenByAStaleFault(t *testing.T) {
	var binding apisv1alpha1.APIBinding
	binding.Status.Conditions = conditionsv1alpha1.Conditions{
		{Type: apisv1alpha1.APIExportValid, Status: corev1.ConditionFalse, Reason: apisv1alpha1.InternalErrorReason},
		{Type: apisv1alpha1.InitialBindingCompleted, Status: corev1.ConditionFalse, Reason: apisv1alpha1.WaitingForEstablishedReason},
	}
	awaited, err := awaitedToBind(&binding)
	require.NoError(t, err)
	require.Contains(t, awaited, apisv1alpha1.InternalErrorReason)

	binding.Status.Conditions[1].Reason = apisv1alpha1.NamingConflictsReason
	_, err = awaitedToBind(&binding)
	require.ErrorContains(t, err, "serves the same names")
}
