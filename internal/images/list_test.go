package images

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/egress"
	"github.com/kcp-tender/tender/internal/sandbox/registry"
)

func startRegistry(t *testing.T, options registry.Options) *registry.Registry {
	r, err := registry.Start(options)
	require.NoError(t, err)
	t.Cleanup(func() { _ = r.Close() })
	return r
}

// scanOnce scans through a guard that admits loopback.
func scanOnce(t *testing.T, options egress.Options, name string, credentials Credentials) (Tags, error) {
	var err error
	options.Allow, err = egress.ParseAllow([]string{"loopback"})
	require.NoError(t, err)
	listing, err := NewScanner(egress.New(options)).Scan(t.Context(), Scan{Image: image(t, name), Credentials: credentials, Timeout: MaxTimeout})
	return listing.Tags, err
}

func TestAHundredThousandTagsAreListedPageByPage(t *testing.T) {
	tags := make([]string, 100_000)
	for i := range tags {
		tags[i] = strconv.Itoa(i)
	}
	r := startRegistry(t, registry.Options{Tokens: true})
	got, err := scanOnce(t, egress.Options{}, r.Push("app", tags...), Credentials{})
	require.NoError(t, err)
	require.True(t, got.Equal(NewTags(tags)))
	require.Equal(t, 1, r.Listings("app"))
}

func TestRepliesThatAreNoListFail(t *testing.T) {
	ok := func(body string, header ...string) registry.Fault {
		return registry.Answer(http.StatusOK, body, header...)
	}
	const empty = `{"tags":[]}`
	r := startRegistry(t, registry.Options{})
	name := r.Push("app")
	for _, c := range []struct {
		fault registry.Fault
		want  string
	}{
		{ok("<html>"), "not a list of tags"},
		{ok(""), "not a list of tags"},
		{ok("null"), "not a list of tags"},
		{ok(`{"message":"hello"}`), "not a list of tags"},
		{ok(`{"tags":"a"}`), "not a list of tags"},
		{ok(`{"tags":[1]}`), "not a list of tags"},
		{ok(`{"tags":["a"`), "not a list of tags"},
		{ok(`{"tags":["a"]`), "not a list of tags"},
		{ok(`{"tags":["a\nb"]}`), `it holds "a\nb"`},
		{ok(`{"tags":["$(id)"]}`), `it holds "$(id)"`},
		{ok(`{"tags":["` + strings.Repeat("a", 129) + `"]}`), "it holds"},
		{ok(`{"tags":[` + strings.Repeat(`"a",`, MaxTags) + `"a"]}`), "limit of 250000 tags"},
		{ok(`{"name":"` + strings.Repeat("a", 3*maxValueBytes) + `"}`), "limit of 256 KiB"},
		{ok(`{"name":` + strings.Repeat("[", 100)), "limit of 32"},
		{ok(empty, "Link", `<?n=1000>; rel="next"`), "links to itself"},
		{ok(empty, "Link", `<http://127.0.0.1:1/v2/app/tags/list>; rel="next"`), "on another host"},
		{registry.Answer(http.StatusTooManyRequests, ""), "429"},
		{func(w http.ResponseWriter, _ *http.Request) bool {
			_, _ = io.WriteString(w, `{"padding":[`+strings.Repeat("0,"+strings.Repeat(" ", 1<<16), MaxReplyBytes>>16))
			return true
		}, "larger than the limit of 33554432 bytes"},
		{func(w http.ResponseWriter, req *http.Request) bool {
			page, _ := strconv.Atoi(req.URL.Query().Get("last"))
			return ok(empty, "Link", fmt.Sprintf(`<?last=%d>; rel="next"`, page+1))(w, req)
		}, "limit of 5000 pages"},
	} {
		r.Break("app", c.fault)
		_, err := scanOnce(t, egress.Options{}, name, Credentials{})
		require.ErrorContains(t, err, c.want)
	}
	for _, body := range []string{empty, `{"name":"app","tags":null}`, `{"name":"app"}`, `{"manifest":{"tags":["x"]},"tags":[]}`} {
		r.Break("app", ok(body))
		tags, err := scanOnce(t, egress.Options{}, name, Credentials{})
		require.NoError(t, err, body)
		require.Zero(t, tags.Len())
	}
}

func TestTheTagsOfOneImageAreBoundedInSize(t *testing.T) {
	almostFull := pager{bytes: maxListBytes - 1}
	require.NoError(t, almostFull.add("a"))
	require.ErrorContains(t, almostFull.add("b"), "limit of 16 MiB")
}

func TestAMirrorIsPagedWithoutTheCredentials(t *testing.T) {
	r, mirror := startRegistry(t, registry.Options{}), startRegistry(t, registry.Options{PageSize: 1})
	mirror.Push("copy", "1", "2", "3")
	mirror.Break("copy", func(w http.ResponseWriter, req *http.Request) bool {
		return req.Header.Get("Authorization") != "" && registry.Answer(http.StatusTeapot, "")(w, req)
	})
	r.Break("app", func(w http.ResponseWriter, req *http.Request) bool {
		http.Redirect(w, req, "http://"+mirror.Host()+"/v2/copy/tags/list?"+req.URL.RawQuery, http.StatusTemporaryRedirect)
		return true
	})
	tags, err := scanOnce(t, egress.Options{}, r.Push("app"), Credentials{Login: &authn.AuthConfig{Username: "u", Password: "p"}})
	require.NoError(t, err)
	require.Equal(t, []string{"1", "2", "3"}, slices.Collect(tags.All()))
}

func TestAnEchoedPasswordIsRedacted(t *testing.T) {
	r := startRegistry(t, registry.Options{})
	r.Break("app", registry.Answer(http.StatusForbidden, "hunter2 is wrong"))
	_, err := scanOnce(t, egress.Options{}, r.Push("app"), Credentials{Login: &authn.AuthConfig{Username: "u", Password: "hunter2"}})
	require.ErrorContains(t, err, "[redacted] is wrong")
}

func TestTheGuardDecidesWhichRegistriesAreReached(t *testing.T) {
	r := startRegistry(t, registry.Options{})
	_, err := NewScanner(egress.New(egress.Options{})).Scan(t.Context(), Scan{Image: image(t, r.Push("app")), Timeout: MaxTimeout})
	require.ErrorContains(t, err, "is not a public address")
	require.Zero(t, r.Listings("app"))
}

func TestTheSampleRegistryHasAFixedName(t *testing.T) {
	r, err := registry.StartSamples()
	require.NoError(t, err)
	defer r.Close()
	tags, err := scanOnce(t, egress.Options{Resolver: r, Dialer: r}, registry.SampleHost+"/shop/web", Credentials{})
	require.NoError(t, err)
	require.Contains(t, slices.Collect(tags.All()), "1.10.1")
}

func TestParseRetryAfter(t *testing.T) {
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for value, want := range map[string]time.Duration{
		"7": 7 * time.Second, "": 0, "-1": 0, "soon": 0, "86400": time.Hour, strings.Repeat("9", 30): time.Hour,
		"Thu, 01 Jan 2026 00:02:00 GMT": 2 * time.Minute, "Fri, 01 Jan 2027 00:00:00 GMT": time.Hour,
	} {
		require.Equal(t, want, parseRetryAfter(value, now), value)
	}
}
