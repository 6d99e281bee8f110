package gitrepo

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/fleet/bundle"
)

func TestPollingInterval(t *testing.T) {
	for written, want := range map[fleetv1.Duration]time.Duration{"": 15 * time.Second, "0": 15 * time.Second, "1s": time.Second, "1h30m": 90 * time.Minute} {
		interval, err := pollingInterval(&fleetv1.GitRepoSpec{Repo: "r", PollingInterval: written})
		require.NoError(t, err)
		require.Equal(t, want, interval)
	}
	for _, written := range []fleetv1.Duration{"999ms", "-5m", "1d", "15", "99999999999h"} {
		_, err := pollingInterval(&fleetv1.GitRepoSpec{Repo: "r", PollingInterval: written})
		require.ErrorContains(t, err, "spec.pollingInterval")
	}
}

func TestABundleGoesOnlyIfTheCommitIsKnownToLackIt(t *testing.T) {
	stored := &fleetv1.Bundle{ObjectMeta: metav1.ObjectMeta{Name: "old"}, Spec: fleetv1.BundleSpec{Source: fleetv1.BundleSource{Path: "a"}}}
	renamed := bundle.Bundle{Name: "new", Dir: "a"}
	broken := renamed
	broken.Mistakes = bundle.Mistakes{{Message: "wrong"}}
	movedAndBroken := broken
	movedAndBroken.Dir = "b"
	for name, c := range map[string]struct {
		reading reading
		refused map[string]string
		gone    bool
	}{
		"removed":             {gone: true},
		"renamed":             {reading: reading{bundles: []found{{Bundle: renamed}}}, gone: true},
		"moved":               {reading: reading{bundles: []found{{Bundle: bundle.Bundle{Name: "old", Dir: "b"}}}}},
		"unreadable":          {reading: reading{unreadable: errors.New("too large")}},
		"with a mistake":      {reading: reading{bundles: []found{{Bundle: broken}}}},
		"moved, with a typo":  {reading: reading{bundles: []found{{Bundle: movedAndBroken}}}},
		"without its chart":   {reading: reading{bundles: []found{{renamed, errors.New("down")}}}},
		"renamed, in a clash": {reading: reading{bundles: []found{{Bundle: renamed}}}, refused: map[string]string{"new": "taken"}},
	} {
		require.Equal(t, c.gone, len(gone([]*fleetv1.Bundle{stored}, &c.reading, c.refused)) == 1, name)
	}

	known := &fleetv1.Bundle{ObjectMeta: metav1.ObjectMeta{Name: movedAndBroken.Name}, Spec: fleetv1.BundleSpec{Source: fleetv1.BundleSource{Path: movedAndBroken.Dir}}}
	require.Equal(t, []*fleetv1.Bundle{stored}, gone([]*fleetv1.Bundle{stored, known}, &reading{bundles: []found{{Bundle: movedAndBroken}}}, nil),
		"a mistake in a known bundle holds no other's removal back")
}

func TestDependenciesAreWrittenFirst(t *testing.T) {
	needs := func(name string, refs ...fleetv1.BundleRef) bundle.Bundle {
		return bundle.Bundle{Name: name, Labels: map[string]string{"is": name}, Settings: fleetv1.BundleSettings{DependsOn: refs}}
	}
	var order []string
	for _, b := range dependenciesFirst([]bundle.Bundle{
		needs("a", fleetv1.BundleRef{Name: "b", AcceptedStates: []fleetv1.BundleState{fleetv1.Modified}}),
		needs("b", fleetv1.BundleRef{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"is": "c"}}}),
		needs("c"), needs("d", fleetv1.BundleRef{Name: "d"}),
	}) {
		order = append(order, b.Name)
	}
	require.Equal(t, []string{"c", "b", "a", "d"}, order)
}

func TestANewCommitIsNotReadyOnTheStrengthOfTheOld(t *testing.T) {
	stored := &fleetv1.Bundle{ObjectMeta: metav1.ObjectMeta{Name: "app", Generation: 2}}
	stored.Status.ObservedGeneration, stored.Status.Summary.StateCounts = 1, fleetv1.StateCounts{DesiredReady: 3, Ready: 3}
	repo := &fleetv1.GitRepo{Spec: fleetv1.GitRepoSpec{WebhookSecret: "hook"}}
	seen := observation{reading: &reading{commit: "new", bundles: []found{{Bundle: bundle.Bundle{Name: "app"}}}}, bundles: []*fleetv1.Bundle{stored}}
	report(repo, seen)
	require.True(t, meta.IsStatusConditionFalse(repo.Status.Conditions, fleetv1.ConditionReady))

	stored.Status.ObservedGeneration = 2
	report(repo, seen)
	require.True(t, meta.IsStatusConditionTrue(repo.Status.Conditions, fleetv1.ConditionReady))
	require.Equal(t, "3/3", repo.Status.Display.ReadyBundleDeployments)
	require.Equal(t, "no effect: spec.webhookSecret", meta.FindStatusCondition(repo.Status.Conditions, fleetv1.ConditionFieldsIgnored).Message)
}
