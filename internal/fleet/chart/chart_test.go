package chart

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/apis/fleet/v1alpha1"
)

func TestLocate(t *testing.T) {
	for _, c := range []struct {
		chart, repo string
		want        Address
	}{
		{"", "", Address{}},
		{"./charts/web", "", Address{Local, "", "./charts/web", ""}},
		{"web", "https://host/charts", Address{Repository, "https://host/charts", "web", "1.x"}},
		{"", "oci://host/web", Address{Repository, "oci://host/web", "", "1.x"}},
		{"oci://host/web", "", Address{Repository, "oci://host/web", "", "1.x"}},
		{"https://host/web-1.0.0.tgz?sig=a", "", Address{Archive, "https://host/web-1.0.0.tgz?sig=a", "", ""}},
		{"git::https://host/r//charts/web?ref=v1", "", Address{Git, "https://host/r", "charts/web", "v1"}},
		{"https://host/r.git//web", "", Address{Git, "https://host/r.git", "web", ""}},
		{"git@host:team/r.git//web?ref=main", "", Address{Git, "git@host:team/r.git", "web", "main"}},
		{"ssh://git@host:22/r", "", Address{Git, "ssh://git@host:22/r", "", ""}},
		{"github.com/team/r/charts/web?ref=v2", "", Address{Git, "https://github.com/team/r", "charts/web", "v2"}},
		{"github.com/team/r//charts/web", "", Address{Git, "https://github.com/team/r", "charts/web", ""}},
	} {
		helm := &v1alpha1.HelmOptions{Chart: c.chart, Repo: c.repo, Version: "1.x"}
		got, err := Locate(helm)
		require.NoError(t, err, c.chart)
		require.Equal(t, c.want, got, c.chart)

		if got.Origin == Git || got.Origin == Repository {
			got.Pin(helm, "exact")
			pinned, err := Locate(helm)
			require.NoError(t, err)
			require.Equal(t, Address{got.Origin, got.URL, got.Path, "exact"}, pinned, c.chart)
		}
	}
}

func TestLocateRefusesWithoutRepeatingTheAddress(t *testing.T) {
	for _, address := range []string{"s3::https://host/secret", "file:///secret", "git::ssh://host/r?sshkey=secret"} {
		_, err := Locate(&v1alpha1.HelmOptions{Chart: address})
		require.Error(t, err, address)
		require.NotContains(t, err.Error(), "secret")
	}
}
