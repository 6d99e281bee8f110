package inspect

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/poll"
	"github.com/kcp-tender/tender/internal/text"
	"github.com/kcp-tender/tender/internal/trade/decide"
)

// MaxMessageBytes bounds the message of a verdict.
const MaxMessageBytes = 256

// Ruling is a person's verdict on one Bid.
type Ruling struct {
	Name    string `json:"name"`
	Verdict string `json:"verdict"`
	// Changed is false if the Bid had that verdict already.
	Changed bool `json:"changed"`
}

// Rule gives a Bid the verdict allow or deny. The write is guarded, so it fails rather than come too late in silence.
func Rule(ctx context.Context, kube client.Client, name, verdict, message string) (Ruling, error) {
	ruling := Ruling{Name: name, Verdict: verdict}
	err := poll.Retry(retry.DefaultBackoff, apierrors.IsConflict, func() error {
		bid, err := getBid(ctx, kube, name)
		if err != nil {
			return err
		}
		if ruling.Changed, err = takesVerdict(bid, verdict); err != nil || !ruling.Changed {
			return err
		}
		ruled := bid.DeepCopy()
		ruled.Spec.Policy.Verdict, ruled.Spec.Policy.Rule, ruled.Spec.Policy.Message = verdict, "", message
		if verdict == api.VerdictDeny {
			ruled.Spec.Policy.Rule = decide.CheckApproval
		}
		err = kube.Patch(ctx, ruled, client.MergeFromWithOptions(bid, client.MergeFromWithOptimisticLock{}))
		if apierrors.IsConflict(err) {
			return err
		}
		return explain(err)
	})
	return ruling, err
}

// takesVerdict reports whether a verdict would change a Bid, or says why it comes too late.
func takesVerdict(bid *api.Bid, verdict string) (bool, error) {
	phase, current := bid.Status.Phase, verdictOf(bid)
	switch {
	case current == verdict && (verdict == api.VerdictDeny || bid.Status.Bid != nil || !phase.Final()):
		return false, nil
	case phase.Final():
		return false, fmt.Errorf("%s is already %s, which is final: `tender bid describe %[1]s` says why", bid.Name, phase)
	case phase == api.PhasePublished:
		return false, fmt.Errorf("%s is already published: to withdraw it, run `kubectl delete bid %[1]s`", bid.Name)
	case current == api.VerdictDeny:
		return false, fmt.Errorf("%s is already denied, which is final: %s", bid.Name, text.Message(bid.Spec.Policy.Message))
	}
	return true, nil
}
