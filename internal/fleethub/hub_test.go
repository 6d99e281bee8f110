package fleethub

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
)

func TestNamesAreValidAndDistinct(t *testing.T) {
	long := strings.Repeat("a.", 126)
	require.NotEqual(t, DeploymentName("a-b", "c"), DeploymentName("a", "b-c"))
	require.Empty(t, validation.IsDNS1123Subdomain(DeploymentName(long+"a", long+"b")))
	require.NotEqual(t, LabelValue(long+"a"), LabelValue(long+"b"))
	require.Empty(t, validation.IsValidLabelValue(LabelValue(long+"a")))
	require.Equal(t, "short", LabelValue("short"))
}

func TestChartCredentialsGoOnlyToAddressesThatBeginAsAllowed(t *testing.T) {
	allowed, err := atStart(`https://a\.example/|oci://b\.example/`)
	require.NoError(t, err)
	require.True(t, allowed.MatchString("oci://b.example/charts"))
	require.False(t, allowed.MatchString("https://c.example/?oci://b.example/"))
	_, err = atStart("a)|(b")
	require.Error(t, err)
}

func TestCredentialsByPath(t *testing.T) {
	file := []byte("apps/*: {username: any}\n./apps/web/: {username: web, caBundle: Y2E=}")
	for dir, want := range map[string]string{"apps/web": "web", "apps/db": "any", "apps/db/inner": "", ".": ""} {
		credentials, err := credentialsForPath(file, dir)
		require.NoError(t, err)
		require.Equal(t, want, credentials.Username, dir)
	}
	_, err := credentialsForPath([]byte("a: hunter2"), "a")
	require.ErrorContains(t, err, byPathKey)
	require.NotContains(t, err.Error(), "hunter2")
}

func TestAGitSecretWithoutALoginSaysWhatItNeeds(t *testing.T) {
	_, err := gitCredentials(map[string][]byte{"token": []byte("x")})
	require.ErrorContains(t, err, "username and password")
	_, err = gitCredentials(map[string][]byte{"github_app_id": []byte("1")})
	require.ErrorContains(t, err, "GitHub App")
}

func TestASummaryNamesTheCauseBeforeThoseThatWaitForIt(t *testing.T) {
	deployments := []fleetv1.NonReadyResource{{Name: "ready", State: fleetv1.Ready}, {Name: "z", State: fleetv1.NotReady, Message: "starting\n"}}
	for _, name := range strings.Split("abcdefghijkl", "") {
		deployments = append(deployments, fleetv1.NonReadyResource{Name: name, State: fleetv1.OutOfSync})
	}
	named := Summarize(fleetv1.StateCounts{}, deployments).NonReadyResources
	require.Len(t, named, ListLimit)
	require.Equal(t, []fleetv1.NonReadyResource{{Name: "z", State: fleetv1.NotReady, Message: "starting "}, {Name: "a", State: fleetv1.OutOfSync}}, named[:2])
}

func TestOnlyCountsWaitForThePace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ready := func(status metav1.ConditionStatus) []metav1.Condition {
			return []metav1.Condition{{Type: fleetv1.ConditionReady, Status: status}}
		}
		var pace Pace
		require.Zero(t, pace.Wait(ready("False"), ready("False")))
		require.Equal(t, summaryInterval, pace.Wait(ready("False"), ready("False")))
		require.Zero(t, pace.Wait(ready("False"), ready("True")))
		<-time.After(summaryInterval)
		require.Zero(t, pace.Wait(ready("True"), ready("True")))
	})
}
