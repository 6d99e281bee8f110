package source

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/kcp-tender/tender/internal/sandbox/gitserver"
)

func chartFiles(version string) files {
	return files{"Chart.yaml": "name: app\nversion: " + version + "\n", "templates/a.yaml": version}
}

func newCharts(t *testing.T, server *gitserver.Server, versions ...string) *gitserver.Charts {
	charts := server.Charts("team/charts")
	for _, version := range versions {
		require.NoError(t, charts.Add(chartFiles(version)))
	}
	return charts
}

func TestChartsByVersionOrRangeFromARepositoryOrARegistry(t *testing.T) {
	server, store := newServer(t, gitserver.Options{TLS: true}), newStore(t)
	charts := newCharts(t, server, "1.2.0", "1.10.0+build.1", "2.0.0", "3.0.0-rc.1")
	charts.RequireLogin("user", "secret")
	login := Credentials{Username: "user", Password: "secret", CA: server.CA()}
	for url, name := range map[string]string{charts.URL(): "app", charts.OCIURL(): "app", charts.OCIURL() + "/app": ""} {
		request := func(version string) ChartRequest {
			return ChartRequest{Repository: alice(url).using(login), Chart: name, Version: version, MaxAge: time.Hour}
		}
		for version, want := range map[string]string{
			"": "2.0.0", "*": "2.0.0", "1.2.0": "1.2.0", "1.x": "1.10.0+build.1", "1.10.0+build.1": "1.10.0+build.1", ">=1.0.0-0": "3.0.0-rc.1",
		} {
			require.Equal(t, want, must(store.ResolveChart(t.Context(), request(version))))
			require.Equal(t, chartFiles(want), contentOf(store.Chart(t.Context(), request(version))))
		}
		before := charts.Requests()
		contentOf(store.Chart(t.Context(), request("1.x")))
		require.Equal(t, before, charts.Requests())

		requireFails(t, errorOf(store.Chart(t.Context(), request("4.x"))), ErrNotFound, "the greatest is 3.0.0-rc.1")
		requireFails(t, errorOf(store.Chart(t.Context(), request("1.2.1"))), ErrNotFound, "1.2.1")
		requireFails(t, errorOf(store.Chart(t.Context(), request("newest"))), ErrInvalid, "neither a version nor a range")
		anonymous := request("1.2.0")
		anonymous.Credentials = Credentials{CA: server.CA()}
		requireFails(t, errorOf(store.Chart(t.Context(), anonymous)), ErrDenied, "401")
	}
}

func TestAChartThatIsPublishedAgainIsFetchedAgain(t *testing.T) {
	charts, store := newCharts(t, newServer(t, gitserver.Options{})), newStore(t)
	for _, request := range []ChartRequest{
		{Repository: alice(charts.URL()), Chart: "app"}, {Repository: alice(charts.OCIURL() + "/app:1.0.0")},
		{Repository: alice(charts.ArchiveURL("app", "1.0.0"))},
	} {
		content := chartFiles("1.0.0")
		require.NoError(t, charts.Add(content))
		first := must(store.Chart(t.Context(), request))
		require.Equal(t, "1.0.0", must(store.ResolveChart(t.Context(), request)))
		require.Equal(t, first.Dir, must(store.Chart(t.Context(), request)).Dir)

		content["values.yaml"] = "a: 1"
		require.NoError(t, charts.Add(content))
		second := must(store.Chart(t.Context(), request))
		require.NotEqual(t, first.ID, second.ID)
		require.Equal(t, content, contentOf(second, nil))

		charts.SetFault(gitserver.Maintenance)
		err := errorOf(store.Chart(t.Context(), request))
		require.Error(t, err)
		require.NotErrorIs(t, err, ErrNotFound)
		charts.SetFault(gitserver.None)
	}
}

func TestAnIndexThatPointsElsewhere(t *testing.T) {
	charts, store := newCharts(t, newServer(t, gitserver.Options{}), "1.0.0"), newStore(t)
	charts.RequireLogin("user", "secret")
	index := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `entries:
  app: [{version: 1.0.0, urls: [%[1]q]}]
  forged: [{version: 1.0.0, urls: [%[1]q], digest: abc}]
  oci: [{version: 1.0.0, urls: ["%[2]s/app:1.0.0"]}]
  local: [{version: 1.0.0, urls: ["file://%[3]s"]}]`, charts.ArchiveURL("app", "1.0.0"), charts.OCIURL(), store.home.dir)
	})
	get := func(chart string, pass bool) (*Checkout, error) {
		from := alice(index).using(Credentials{Username: "user", Password: "secret"})
		return store.Chart(t.Context(), ChartRequest{Repository: from, Chart: chart, PassCredentials: pass})
	}
	require.Equal(t, chartFiles("1.0.0"), contentOf(get("app", true)))
	require.Equal(t, chartFiles("1.0.0"), contentOf(get("oci", true)))
	requireFails(t, errorOf(get("app", false)), ErrDenied, "only if passing them is turned on")
	require.ErrorIs(t, errorOf(get("oci", false)), ErrDenied)
	require.ErrorContains(t, errorOf(get("forged", true)), "but abc was listed")
	require.ErrorContains(t, errorOf(get("local", true)), `the scheme "file" is not allowed`)
	requireFails(t, errorOf(get("absent", true)), ErrNotFound, `no chart "absent"`)
}

func archiveOf(headers ...tar.Header) []byte {
	var archive bytes.Buffer
	compressed := gzip.NewWriter(&archive)
	entries := tar.NewWriter(compressed)
	for _, header := range headers {
		must(0, entries.WriteHeader(&header))
		must(entries.Write(bytes.Repeat([]byte("#"), int(header.Size))))
	}
	entries.Close()
	compressed.Close()
	return archive.Bytes()
}

func TestArchives(t *testing.T) {
	store := storeWith(t, loopback(), Limits{FileBytes: 1 << 10, UnpackedBytes: 16 << 10, Files: 5})
	get := func(archive []byte) (*Checkout, error) {
		url := serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(archive) })
		return store.Chart(t.Context(), ChartRequest{Repository: alice(url + "/app.tgz?token=hunter2")})
	}
	chart := tar.Header{Name: "app/Chart.yaml", Size: 1}
	for words, archive := range map[string][]byte{
		`"app/../../a" leads out`:        archiveOf(chart, tar.Header{Name: "app/../../a"}),
		`"app\\..\\a" leads out`:         archiveOf(chart, tar.Header{Name: `app\..\a`}),
		`"/app/a" leads out`:             archiveOf(chart, tar.Header{Name: "/app/a"}),
		`"app/soft" is a link`:           archiveOf(chart, tar.Header{Name: "app/soft", Typeflag: tar.TypeSymlink, Linkname: "Chart.yaml"}),
		`"app/hard" is a link`:           archiveOf(chart, tar.Header{Name: "app/hard", Typeflag: tar.TypeLink, Linkname: "app/Chart.yaml"}),
		"Chart.yaml twice":               archiveOf(chart, chart),
		"the file a is larger":           archiveOf(chart, tar.Header{Name: "app/a", Size: 2 << 10}),
		"the unpacked archive is larger": archiveOf(chart, tar.Header{Name: "passed-over", Size: 1 << 20}),
		"limit of 5 files":               archiveOf(chart, tar.Header{Name: "app/a/b/c/d/e/f"}),
		"no Chart.yaml":                  archiveOf(tar.Header{Name: "app/values.yaml"}),
		"not a chart's archive":          []byte("<html>"),
		"unexpected EOF":                 archiveOf(chart)[:40],
	} {
		_, err := get(archive)
		require.ErrorContains(t, err, words)
		require.NotContains(t, err.Error(), "hunter2")
		requireTidy(t, store)
	}
	require.Equal(t, files{"Chart.yaml": "#", "templates/a": ""}, contentOf(get(archiveOf(
		tar.Header{Name: "./app/", Typeflag: tar.TypeDir}, tar.Header{Name: "./app/Chart.yaml", Size: 1},
		tar.Header{Name: `app\templates\a`}, tar.Header{Name: "._app"}, tar.Header{Name: "app/.git/config"},
	))))
}

const sampleIndex = `apiVersion: v1
entries:
  ap:
  - {version: 9.0.0, urls: [other.tgz]}
  "app":
  - annotations:
      changes: |
        - version: 8.0.0

        # not a comment
    dependencies:
    - name: app
      version: 7.0.0
    digest: sha256:AB
    urls:
    - https://charts.example.test/app-1.10.tgz
    version: "1.10"
# a comment
  -
    urls: [app-1.0.0.tgz]
    version: 1.0.0
  empty: []
%sgenerated: "2026-01-01T00:00:00Z"
`

func TestIndexesOfEverySizeAndSpellingReadTheSame(t *testing.T) {
	parse := func(index string) (releases, error) {
		return parseIndex(t.Context(), io.NewSectionReader(strings.NewReader(index), 0, int64(len(index))), "app")
	}
	large := "  large:\n" + strings.Repeat("  - version: 5.0.0\n    description: "+strings.Repeat("x", wholeIndexBytes/8)+"\n", 10)
	for _, index := range []string{fmt.Sprintf(sampleIndex, ""), fmt.Sprintf(sampleIndex, large)} {
		for _, spelling := range []string{
			index, "---\n" + index, "\uFEFF" + strings.ReplaceAll(index, "\n", "\r\n"),
			strings.ReplaceAll(strings.ReplaceAll(index, "\n    ", "\n      "), "\n  -", "\n    -"),
			string(must(yaml.YAMLToJSON([]byte(index)))),
		} {
			require.Equal(t, releases{{"1.10", "https://charts.example.test/app-1.10.tgz", "ab"}, {"1.0.0", "app-1.0.0.tgz", ""}}, must(parse(spelling)))
		}
	}
	for _, other := range []string{"", "{}", "<html>", strings.Repeat("<p>down</p>\n", wholeIndexBytes/8)} {
		require.Error(t, errorOf(parse(other)))
	}
	require.ErrorIs(t, errorOf(parse("entries:\n  app:\n  - urls:\n"+strings.Repeat("    - a\n", maxEntryBytes/4))), ErrLimit)
}
