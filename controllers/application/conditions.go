package application

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/text"
)

const (
	// maxNamed is how many items a condition names.
	maxNamed = 5
	// maxConditionBytes has room for a renderer's message after the name of its source.
	maxConditionBytes = 4 * text.MessageLimit
)

// conditions holds the message of each condition that is true.
type conditions map[argov1.ApplicationConditionType]string

func conditionsOf(app *argov1.Application) conditions {
	c := conditions{}
	for _, condition := range app.Status.Conditions {
		c.set(condition.Type, condition.Message)
	}
	return c
}

// set takes the condition away if message is empty.
func (c conditions) set(kind argov1.ApplicationConditionType, message string) {
	if c[kind] = text.Clean(message, maxConditionBytes); message == "" {
		delete(c, kind)
	}
}

// list sets a condition that holds if there are items, and names the first few.
func (c conditions) list(kind argov1.ApplicationConditionType, lead string, items []string) {
	switch n := len(items); {
	case n == 0:
		c.set(kind, "")
	case n > maxNamed:
		c.set(kind, fmt.Sprintf("%s%s; and %d more", lead, strings.Join(items[:maxNamed], "; "), n-maxNamed))
	default:
		c.set(kind, lead+strings.Join(items, "; "))
	}
}

func orphansLead(count int) string {
	return fmt.Sprintf("Application has %d orphaned resources: ", count)
}

// since returns the conditions for the status. One that held before in the same words keeps its time.
func (c conditions) since(before []argov1.ApplicationCondition, now metav1.Time) (all []argov1.ApplicationCondition) {
	for _, kind := range slices.Sorted(maps.Keys(c)) {
		condition := argov1.ApplicationCondition{Type: kind, Message: c[kind], LastTransitionTime: &now}
		if i := slices.IndexFunc(before, func(old argov1.ApplicationCondition) bool { return old.Type == kind && old.Message == c[kind] }); i >= 0 {
			condition = before[i]
		}
		all = append(all, condition)
	}
	return all
}
