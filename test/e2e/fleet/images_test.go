package fleet_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/sandbox/gitserver"
	"github.com/kcp-tender/tender/internal/sandbox/registry"
	"github.com/kcp-tender/tender/test/framework"
)

func TestAnImageScanCommitsNewTagsOrSaysThatNoneFits(t *testing.T) {
	s := begin(t, "ws-10")
	images, err := registry.Start(registry.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { _ = images.Close() })
	images.SetPassword("scanner", "password")
	image := images.PushFor("scanner", "team/app", "1.0.0", "latest")
	s.secret("registry", map[string]string{
		corev1.DockerConfigJsonKey: fmt.Sprintf(`{"auths":{%q:{"username":"scanner","password":"password"}}}`, images.Host()),
	})
	s.push(files{
		"fleet.yaml": s.options("imageScans: [{image: '" + image + "', tagName: app, interval: 5s, secretRef: {name: registry}, policy: {semver: {range: 2.x}}}]"),
		"app.yaml":   "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: app\ndata:\n  value: old # {\"$imagescan\": \"app\"}\n",
	})
	repo := s.gitRepo(func(spec *fleetv1.GitRepoSpec) {
		spec.ImageScanCommit = &fleetv1.CommitSpec{MessageTemplate: "Take the new image"}
	})
	failed := s.says(fleetv1.ConditionImageSynced, fleetv1.ReasonScanFailed, "image scan app", "2.x")
	require.NotEmpty(t, failed.Status.ImageScans[0].Error)
	s.holds("ws-10", "app", "old")

	images.PushFor("scanner", "team/app", "2.1", "3.0.0")
	s.holds("ws-10", "app", image+":2.1")
	synced := s.says(fleetv1.ConditionImageSynced, fleetv1.ReasonSucceeded)
	require.Equal(t, []fleetv1.ImageScanStatus{{TagName: "app", LatestImage: image + ":2.1"}}, synced.Status.ImageScans)
	message, err := s.repo.Message("")
	require.NoError(t, err)
	require.Contains(t, message, "Take the new image")
	require.Equal(t, 1, s.repo.Requests().Pushes)

	// Another branch has its own range, and gets nothing that was chosen for this one.
	stable, err := s.repo.Apply(gitserver.Change{Branch: "stable", Files: files{
		"fleet.yaml": s.options("imageScans: [{image: '" + image + "', tagName: app, secretRef: {name: registry}, policy: {semver: {range: 1.x}}}]"),
		"app.yaml":   "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: app\ndata:\n  value: " + image + ":1.0.0 # {\"$imagescan\": \"app\"}\n",
	}})
	require.NoError(t, err)
	s.edit(s.alice, repo, func() { repo.Spec.Branch = "stable" })
	s.reaches(stable, 1)
	framework.WaitFor(t, s.alice.Client, repo, "the other range is scanned", func(r *fleetv1.GitRepo) bool {
		return len(r.Status.ImageScans) == 1 && r.Status.ImageScans[0].LatestImage == image+":1.0.0"
	})
	require.Equal(t, 1, s.repo.Requests().Pushes)
}
