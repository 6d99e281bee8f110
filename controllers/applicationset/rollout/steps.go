package rollout

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
)

// The limits on a strategy, which is applied to each Application whenever one changes.
const (
	maxSteps  = 100
	maxValues = 10_000
)

// Step is a step that has been checked.
type Step argov1.ApplicationSetRolloutStep

// Steps returns those of a strategy, or none if it syncs all at once.
func Steps(strategy *argov1.ApplicationSetStrategy) (steps []Step, err error) {
	switch {
	case strategy == nil || strategy.Type == "" || strategy.Type == argov1.StrategyAllAtOnce:
		return nil, nil
	case strategy.Type != argov1.StrategyRollingSync:
		return nil, fmt.Errorf("spec.strategy.type is %q, and must be AllAtOnce or RollingSync", strategy.Type)
	case strategy.RollingSync == nil || len(strategy.RollingSync.Steps) == 0 || len(strategy.RollingSync.Steps) > maxSteps:
		return nil, fmt.Errorf("spec.strategy.rollingSync needs from 1 to %d steps", maxSteps)
	}
	values := 0
	for i, step := range strategy.RollingSync.Steps {
		if err := Step(step).check(); err != nil {
			return nil, fmt.Errorf("spec.strategy.rollingSync.steps[%d]: %w", i, err)
		}
		for _, e := range step.MatchExpressions {
			values += max(1, len(e.Values))
		}
		steps = append(steps, Step(step))
	}
	if values > maxValues {
		return nil, fmt.Errorf("spec.strategy.rollingSync has more than the limit of %d values", maxValues)
	}
	return steps, nil
}

func (s Step) check() error {
	for _, e := range s.MatchExpressions {
		if op := metav1.LabelSelectorOperator(e.Operator); op != metav1.LabelSelectorOpIn && op != metav1.LabelSelectorOpNotIn {
			return fmt.Errorf("the operator is %q, and must be In or NotIn", e.Operator)
		}
	}
	if s.MaxUpdate != nil {
		if limit, err := intstr.GetScaledValueFromIntOrPercent(s.MaxUpdate, 100, false); err != nil || limit < 0 {
			return errors.New("maxUpdate must be a count such as 2, or a percentage such as 25%")
		}
	}
	return nil
}

func (s Step) matches(labels map[string]string) bool {
	return !slices.ContainsFunc(s.MatchExpressions, func(e argov1.ApplicationMatchExpression) bool {
		value, found := labels[e.Key]
		return (found && slices.Contains(e.Values, value)) != (e.Operator == string(metav1.LabelSelectorOpIn))
	})
}

// limit returns how many of a step's Applications may be on their way at once.
func (s Step) limit(size int) int {
	if s.MaxUpdate == nil {
		return size
	}
	limit, _ := intstr.GetScaledValueFromIntOrPercent(s.MaxUpdate, size, false)
	if s.MaxUpdate.Type == intstr.String && strings.Trim(s.MaxUpdate.StrVal, "+-0%") != "" {
		return max(limit, 1)
	}
	return limit
}
