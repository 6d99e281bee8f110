package apply

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

func ignoring(t *testing.T, rule IgnoreRule) *Ignorer {
	t.Helper()
	if rule.Kind == "" {
		rule.Group, rule.Kind = "*", "*"
	}
	ignorer, err := NewIgnorer([]IgnoreRule{rule})
	require.NoError(t, err)
	return ignorer
}

func scale(d *appsv1.Deployment) { d.Spec.Replicas = ptr.To[int32](5) }

func TestIgnoredEditsAreNoDriftAndAreKeptOnRequest(t *testing.T) {
	for name, c := range map[string]struct {
		rule IgnoreRule
		edit func(*appsv1.Deployment)
	}{
		"a pointer":          {IgnoreRule{JSONPointers: []string{"/spec/replicas", "/no/such/0"}}, scale},
		"a manager":          {IgnoreRule{Managers: []string{"scaler"}}, scale},
		"a removed field":    {IgnoreRule{JSONPointers: []string{"/metadata/labels/team"}}, func(d *appsv1.Deployment) { delete(d.Labels, "team") }},
		"an escaped pointer": {IgnoreRule{JSONPointers: []string{"/spec/template/spec/nodeSelector/a~1b~0"}}, func(d *appsv1.Deployment) { d.Spec.Template.Spec.NodeSelector["a/b~"] = "c" }},
		"in an atomic list with defaults": {
			IgnoreRule{JSONPointers: []string{"/spec/template/spec/tolerations/0/key"}},
			func(d *appsv1.Deployment) { d.Spec.Template.Spec.Tolerations[0].Key = "other" },
		},
		"a jq path to an item that has moved": {
			IgnoreRule{JQPaths: []string{`.spec.template.spec.containers[] | select(.name == "web") | .image`, ".absent[].field"}},
			func(d *appsv1.Deployment) {
				container(d).Image = "web:hotfix"
				d.Spec.Template.Spec.Containers = append([]corev1.Container{{Name: "proxy", ImagePullPolicy: corev1.PullIfNotPresent}}, d.Spec.Template.Spec.Containers...)
			},
		},
		"a jq path to a whole item": {
			IgnoreRule{JQPaths: []string{`.spec.template.spec.containers[].env[]? | select(.name | test("^SI") and (startswith("X") | not))`}},
			func(d *appsv1.Deployment) { container(d).Env[1].Value = "2" },
		},
	} {
		t.Run(name, func(t *testing.T) {
			desired, ignorer := parse(t, web), ignoring(t, c.rule)
			s := store(t, desired)
			s.edit("scaler", c.edit)
			require.True(t, s.compare(desired, nil).Modified)
			assert.Empty(t, s.compare(desired, ignorer).Unified())

			next := webWith(t, "tier: front", "tier: back")
			assert.Equal(t, []string{"-tier: front", "+tier: back"}, changedLines(s.compare(next, ignorer)))
			edited := s.obj.DeepCopyObject().(*appsv1.Deployment)
			s.apply(next, ignorer)
			kept := s.obj.(*appsv1.Deployment)
			edited.Labels["tier"] = "back"
			assert.Equal(t, edited.Labels, kept.Labels)
			assert.JSONEq(t, canonical(edited.Spec), canonical(kept.Spec))
			assert.Empty(t, s.compare(next, ignorer).Unified())
		})
	}
}

func TestARuleAppliesOnlyToTheObjectsThatItNames(t *testing.T) {
	desired := parse(t, web)
	s := store(t, desired)
	s.edit("scaler", scale)
	for _, c := range []struct {
		rule    IgnoreRule
		applies bool
	}{
		{IgnoreRule{Group: "apps", Kind: "Deployment", Namespace: "shop", Name: "web"}, true},
		{IgnoreRule{Group: "*", Kind: "Deploy*"}, true},
		{IgnoreRule{Kind: "Deployment"}, false},
		{IgnoreRule{Group: "apps", Kind: "StatefulSet"}, false},
		{IgnoreRule{Group: "apps", Kind: "Deployment", Name: "other"}, false},
		{IgnoreRule{Group: "apps", Kind: "Deployment", Namespace: "other"}, false},
	} {
		c.rule.JSONPointers = []string{""}
		assert.Equal(t, !c.applies, s.compare(desired, ignoring(t, c.rule)).Modified, "%+v", c.rule)
	}
}

func TestBadRulesAreRefused(t *testing.T) {
	refusal := func(rule IgnoreRule) error {
		_, err := NewIgnorer([]IgnoreRule{rule})
		return err
	}
	assert.ErrorContains(t, refusal(IgnoreRule{JSONPointers: []string{"spec.replicas"}}), "like /spec/replicas")
	assert.ErrorContains(t, refusal(IgnoreRule{Kind: "["}), "not a group, a kind or a glob")
	assert.ErrorContains(t, refusal(IgnoreRule{JSONPointers: make([]string, maxIgnored+1)}), "limit of 1000")
	assert.ErrorContains(t, refusal(IgnoreRule{JQPaths: []string{".a["}}), "not a jq path expression")
	assert.ErrorContains(t, refusal(IgnoreRule{JQPaths: []string{strings.Repeat(".a", maxJQBytes)}}), "limit of 1024 bytes")
	for _, expression := range []string{
		`def f: f; f`, `.[range(9)]`, `select("a" * 9)`, `select([.] | length)`, `. as $x | $x`, `."\(.)"`, `select(env.HOME)`, `$ENV`,
		`.a = 1`, `select(test(.a))`, `import "x" as x; .`, `input`,
	} {
		assert.ErrorContains(t, refusal(IgnoreRule{JQPaths: []string{expression}}), "is not supported", expression)
	}
}

func TestACostlyJQPathIsStopped(t *testing.T) {
	desired := parse(t, web)
	costly := ignoring(t, IgnoreRule{JQPaths: []string{strings.Repeat("(., .) | ", 40) + ".absent"}})
	_, err := Compare(desired, store(t, desired).live(), CompareOptions{Manager: manager, Ignore: costly})
	assert.ErrorContains(t, err, "limit of 200000 steps")
}

func TestOnlyJQExpressionsWaitForATurn(t *testing.T) {
	desired := parse(t, web)
	s := store(t, desired)
	s.edit("scaler", scale)
	var taken, returned int
	counting := func() (func(), error) {
		taken++
		return func() { returned++ }, nil
	}

	pointer := ignoring(t, IgnoreRule{JSONPointers: []string{"/spec/replicas"}})
	pointer.Throttle(counting)
	require.False(t, s.compare(desired, pointer).Modified)
	require.Zero(t, taken)

	jq := ignoring(t, IgnoreRule{JQPaths: []string{".spec.replicas"}})
	jq.Throttle(counting)
	require.False(t, s.compare(desired, jq).Modified)
	require.Positive(t, taken)
	require.Equal(t, taken, returned)

	noTurn := errors.New("no turn")
	jq.Throttle(func() (func(), error) { return nil, noTurn })
	_, err := Compare(desired, s.live(), CompareOptions{Manager: manager, Ignore: jq})
	require.ErrorIs(t, err, noTurn)
}
