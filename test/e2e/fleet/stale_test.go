package fleet_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/chaos"
	"github.com/kcp-tender/tender/test/framework/deploying"
)

func TestAGroupThatTheCacheLacksUninstallsNothing(t *testing.T) {
	s := begin(t)
	provider := framework.NewProvider(t, framework.WithExports(fleetv1.GroupName), framework.WithScheme(fleetv1.AddToScheme))
	line := chaos.NewProxy(t, provider).NewLine(t)
	provider.Run(t, "--kubeconfig", line.Kubeconfig)
	s.tenant = provider.NewTenant(t)
	s.create(s.tenant, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.name}})
	s.clusterWith("home", s.tenant.Config, deploying.NewAccount(t, s.tenant).Token)
	commit := s.push(files{"fleet.yaml": s.options(""), "app.yaml": configMap("app", "1")})
	repo := s.gitRepo()
	s.reaches(commit, 1)
	before := s.stands("app", "home", fleetv1.Ready)

	outage := line.HoldWatches("clustergroups")
	s.create(s.tenant, &fleetv1.ClusterGroup{ObjectMeta: s.meta("all"), Spec: fleetv1.ClusterGroupSpec{Selector: &metav1.LabelSelector{}}})
	s.edit(s.tenant, repo, func() {
		repo.Spec.Targets = []fleetv1.GitTarget{{ClusterCriteria: fleetv1.ClusterCriteria{ClusterGroup: "all"}}}
	})
	s.counts(commit, fleetv1.StateCounts{})
	after := s.deployment("app", "home")
	require.NoError(t, s.tenant.Client.Get(t.Context(), client.ObjectKeyFromObject(after), after))
	require.Nil(t, after.DeletionTimestamp)

	outage.End()
	s.reaches(commit, 1)
	require.Equal(t, before.UID, s.stands("app", "home", fleetv1.Ready).UID)
}
