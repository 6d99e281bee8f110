package apply

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kcp-tender/tender/internal/delivery/target"
)

// discreet returns err in a form that may be stored and shown. The server's words about
// a Secret can quote its values, so they are kept only where they are known not to.
func discreet(err error, obj *unstructured.Unstructured) error {
	refusal, isRefusal := errors.AsType[*apierrors.StatusError](err)
	if !isRefusal || !isSecret(obj) {
		return target.Plain(err)
	}
	status := refusal.Status()
	safe := metav1.Status{Status: status.Status, Code: status.Code, Reason: status.Reason, Message: status.Message}
	isPlain := apierrors.IsNotFound(err) || apierrors.IsUnauthorized(err) || apierrors.IsAlreadyExists(err) ||
		apierrors.IsConflict(err) || apierrors.IsForbidden(err)
	// Admission webhooks and policies choose their own words and reasons.
	isAdmission := strings.Contains(status.Message, "denied the request") || strings.Contains(status.Message, "denied request")
	if isPlain && !isAdmission && !quotesValue(status.Message, obj) {
		return &apierrors.StatusError{ErrStatus: safe}
	}
	safe.Message = fmt.Sprintf("the destination refused Secret %s with status %d", obj.GetName(), status.Code)
	if status.Details != nil {
		for _, cause := range status.Details.Causes {
			if cause.Field != "" && !quotesValue(cause.Field, obj) {
				safe.Message += fmt.Sprintf(", at %s (%s)", cause.Field, strings.TrimPrefix(string(cause.Type), "FieldValue"))
			}
		}
	}
	safe.Message += "; its words are withheld, as they may quote the values: `kubectl apply --dry-run=server` shows them"
	return &apierrors.StatusError{ErrStatus: safe}
}

func quotesValue(message string, secret *unstructured.Unstructured) bool {
	// Shorter values are found in any sentence.
	const shortest = 4
	values, _ := secret.Object["data"].(map[string]any)
	for _, value := range values {
		encoded, _ := value.(string)
		plain, _ := base64.StdEncoding.DecodeString(encoded)
		if len(plain) >= shortest && (strings.Contains(message, encoded) || strings.Contains(message, string(plain))) {
			return true
		}
	}
	return false
}
