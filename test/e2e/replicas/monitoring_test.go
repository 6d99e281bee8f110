package replicas_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	dto "github.com/prometheus/client_model/go"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/config/monitoring"
	"github.com/kcp-tender/tender/internal/installation"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/trading"
)

func TestWhatAnOperatorSees(t *testing.T) {
	t.Parallel()
	floor := trading.NewFloor(t)
	lone := floor.Run(t, "--firehose", floor.Market.JetstreamURL(), "--log-format=json", "-v=5")
	trader, buyer := floor.NewTrader(t), floor.NewBuyer(t)
	rfp, err := holdAuction(t.Context(), buyer, trader)
	require.NoError(t, err)
	// A Bid that fails at once, and is then deleted by its TTL.
	framework.WaitGone(t, trader.Client, trader.Bid(t, "short-lived", rfp, func(spec *api.BidSpec) {
		spec.Policy.Verdict, spec.TTLSecondsAfterFinished = api.VerdictDeny, new(int32(1))
	}))

	t.Run("the dashboard and the alerts use only metrics and labels that exist", func(t *testing.T) {
		queries, err := monitoring.DashboardQueries()
		require.NoError(t, err)
		alerts, err := monitoring.Alerts()
		require.NoError(t, err)
		for _, alert := range alerts {
			queries = append(queries, alert.Query)
		}
		framework.Eventually(t, "every query finds its metrics", func(context.Context) error {
			scraped := scrape(t, lone)
			var faults []error
			for _, query := range queries {
				faults = append(faults, scraped.canAnswer(query))
			}
			return errors.Join(faults...)
		})
		scraped := scrape(t, lone)
		require.ErrorContains(t, scraped.canAnswer(`tender_nothing{job="tender"}`), "tender_nothing")
		require.ErrorContains(t, scraped.canAnswer(`sum by (colour) (tender_bids{job="tender"})`), "colour")
	})

	t.Run("the manual lists every metric", func(t *testing.T) {
		manual, err := os.ReadFile("../../../docs/monitoring.md")
		require.NoError(t, err)
		for name := range scrape(t, lone) {
			if strings.HasPrefix(name, "tender_") && !strings.Contains(string(manual), "| `"+name+"` |") {
				t.Errorf("docs/monitoring.md lacks a row for %s", name)
			}
		}
	})

	t.Run("no label holds anything of a tenant's or a stranger's", func(t *testing.T) {
		requireGet(t, trader.Endpoint+"/xrpc/made.up.method", http.StatusNotImplemented)
		exposed := requireGet(t, lone.OpsURL+"/metrics", http.StatusOK)
		for _, theirs := range []string{trader.Cluster.String(), trader.Path.Base(), trader.BidName(rfp), "short-lived", "did:", "made.up"} {
			require.NotContains(t, exposed, theirs)
		}
	})

	t.Run("logs are structured, carry the workspace and hold no password", func(t *testing.T) {
		log, workspaces := lone.Log(), map[string]bool{}
		for line := range strings.Lines(log[:strings.LastIndex(log, "\n")]) {
			var entry struct{ Msg, Controller, Name, Workspace string }
			require.NoError(t, json.Unmarshal([]byte(line), &entry), line)
			if entry.Controller != "" && entry.Name != "" {
				workspaces[entry.Workspace] = true
			}
		}
		require.Equal(t, map[string]bool{trader.Cluster.String(): true}, workspaces)
		require.NotContains(t, log, trader.Account.Password())
	})

	t.Run("an added key is published beside the first, and signs", func(t *testing.T) {
		key, err := market.NewKeyEntry()
		require.NoError(t, err)
		secret := &corev1.Secret{}
		require.NoError(t, floor.Client.Get(t.Context(), client.ObjectKey{Namespace: installation.Namespace, Name: installation.AttestationSecret}, secret))
		secret.Data[market.KeyEntryName(2)] = key
		require.NoError(t, floor.Client.Update(t.Context(), secret))
		framework.Eventually(t, "did.json lists both keys", func(context.Context) error {
			if document := requireGet(t, lone.URL+market.DIDDocumentPath, http.StatusOK); strings.Count(document, "publicKeyMultibase") != 2 {
				return errors.New(document)
			}
			return nil
		})
		_, err = holdAuction(t.Context(), floor.NewBuyer(t), trader)
		require.NoError(t, err)
	})
}

var (
	// Every selector names the job, so it has braces.
	selector = regexp.MustCompile(`(\w+)\{job="tender"([^}]*)\}`)
	anyName  = regexp.MustCompile(`\b(?:tender|go|process|controller_runtime)_\w+\{?`)
	matcher  = regexp.MustCompile(`(\w+)[=!]`)
	grouping = regexp.MustCompile(`by \(([^)]*)\)`)
)

// canAnswer checks that the metrics of a query exist, with each label that it selects or groups by.
func (f families) canAnswer(query string) error {
	selectors := selector.FindAllStringSubmatch(query, -1)
	if len(selectors) == 0 || slices.ContainsFunc(anyName.FindAllString(query, -1), func(name string) bool { return !strings.HasSuffix(name, "{") }) {
		return fmt.Errorf(`select job="tender" for each metric of %s`, query)
	}
	known := []string{"instance", "le"}
	var used []string
	for _, found := range selectors {
		if found[1] == "up" {
			continue // Prometheus makes this one.
		}
		name, isBucket := strings.CutSuffix(found[1], "_bucket")
		if f[name] == nil || isBucket != (f[name].GetType() == dto.MetricType_HISTOGRAM) {
			return fmt.Errorf("there is no metric %s", found[1])
		}
		for _, label := range f[name].GetMetric()[0].GetLabel() {
			known = append(known, label.GetName())
		}
		for _, label := range matcher.FindAllStringSubmatch(found[2], -1) {
			used = append(used, label[1])
		}
	}
	for _, labels := range grouping.FindAllStringSubmatch(query, -1) {
		used = append(used, strings.Split(labels[1], ", ")...)
	}
	for _, label := range used {
		if !slices.Contains(known, label) {
			return fmt.Errorf("there is no label %s in %s", label, query)
		}
	}
	return nil
}
