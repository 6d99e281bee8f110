package fleet_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/sandbox/gitserver"
)

// ownServer moves the space's repository to a server of its own.
func (s *space) ownServer(options gitserver.Options) {
	s.t.Helper()
	git, err := gitserver.Start(options)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = git.Close() })
	s.git, s.repo = git, git.Repo(s.name)
}

func TestSSHNeedsAKnownHost(t *testing.T) {
	s := begin(t, "ws-01")
	s.ownServer(gitserver.Options{SSH: true})
	commit := s.push(files{"fleet.yaml": s.options(""), "app.yaml": configMap("app", "1")})
	key := s.secret("gitcredential", map[string]string{"ssh-privatekey": string(s.git.SSHKey())})
	s.gitRepo(func(spec *fleetv1.GitRepoSpec) { spec.Repo = s.repo.SSHURL() })

	s.says(fleetv1.ConditionGitPolling, fleetv1.ReasonSourceFailed, "known")
	require.Zero(t, s.repo.Requests())
	s.edit(s.alice, key, func() { key.Data["known_hosts"] = s.git.KnownHosts() })
	s.reaches(commit, 1)
	require.Equal(t, "1", s.value("ws-01", "app"))
}

func TestCABundleServesGitAndCharts(t *testing.T) {
	s := begin(t, "ws-03")
	s.ownServer(gitserver.Options{TLS: true})
	charts := s.git.Charts("charts")
	require.NoError(t, charts.Add(files{"Chart.yaml": chartYAML, "templates/app.yaml": configMap("app", "{{ .Chart.Version }}")}))
	commit := s.push(files{"fleet.yaml": s.options("helm: {repo: '" + charts.URL() + "', chart: app}")})
	repo := s.gitRepo()

	s.says(fleetv1.ConditionGitPolling, fleetv1.ReasonSourceFailed, "certificate")
	s.edit(s.alice, repo, func() { repo.Spec.CABundle = s.git.CA() })
	s.reaches(commit, 1)
	require.Equal(t, "1.0.0", s.value("ws-03", "app"))
}

func TestListedBundlesShareADirectory(t *testing.T) {
	s := begin(t, "ws-04")
	commit := s.push(files{
		"chart/Chart.yaml": chartYAML, "chart/templates/app.yaml": configMap("{{ .Values.name }}", "{{ .Release.Name }}"),
		"chart/red.yaml":   s.options("name: red\nhelm: {values: {name: first}}"),
		"chart/blue.yaml":  s.options("name: blue\nhelm: {values: {name: second}}"),
		"other/fleet.yaml": s.options(""), "other/app.yaml": configMap("unlisted", "1"),
	})
	s.gitRepo(func(spec *fleetv1.GitRepoSpec) {
		spec.Bundles = []fleetv1.BundlePath{{Base: "chart", Options: "red.yaml"}, {Base: "chart", Options: "blue.yaml"}}
	})
	s.reaches(commit, 2)
	require.Equal(t, []string{"red", "blue", "absent"}, []string{s.value("ws-04", "first"), s.value("ws-04", "second"), s.value("ws-04", "unlisted")})
}
