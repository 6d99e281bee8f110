package trading

import (
	"io"
	"net/http"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/test/framework"
)

// Scrape returns the lines of a replica's /metrics that match a pattern.
func Scrape(t testing.TB, replica *framework.Replica, pattern string) []string {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, replica.OpsURL+"/metrics", nil)
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return regexp.MustCompile("(?m)^"+pattern+"$").FindAllString(string(page), -1)
}
