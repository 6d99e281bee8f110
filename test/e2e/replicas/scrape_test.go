package replicas_test

import (
	"net/http"
	"strings"
	"testing"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/test/framework"
)

// families are a replica's metrics, by name.
type families map[string]*dto.MetricFamily

func scrape(t *testing.T, r *framework.Replica) families {
	t.Helper()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	parsed, err := parser.TextToMetricFamilies(strings.NewReader(requireGet(t, r.OpsURL+"/metrics", http.StatusOK)))
	require.NoError(t, err)
	return parsed
}

// sum adds up the series of a counter or gauge. It is -1 if there are none.
func (f families) sum(name string) (total float64) {
	if f[name] == nil {
		return -1
	}
	for _, series := range f[name].GetMetric() {
		total += series.GetCounter().GetValue() + series.GetGauge().GetValue()
	}
	return total
}
