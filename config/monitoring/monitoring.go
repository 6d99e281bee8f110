// Package monitoring holds Tender's Prometheus rules and Grafana dashboard, and reads the queries out of them.
package monitoring

import (
	_ "embed" // For the two files.
	"encoding/json"
	"fmt"

	"sigs.k8s.io/yaml"
)

var (
	//go:embed alerts.yaml
	rules []byte
	//go:embed dashboard.json
	dashboard []byte
)

// Alert is one alerting rule.
type Alert struct {
	Name        string            `json:"alert"`
	Query       string            `json:"expr"`
	Annotations map[string]string `json:"annotations"`
}

// Alerts returns the rules of alerts.yaml.
func Alerts() ([]Alert, error) {
	var file struct{ Groups []struct{ Rules []Alert } }
	if err := yaml.Unmarshal(rules, &file); err != nil {
		return nil, fmt.Errorf("alerts.yaml: %w", err)
	}
	var alerts []Alert
	for _, group := range file.Groups {
		alerts = append(alerts, group.Rules...)
	}
	return alerts, nil
}

// DashboardQueries returns the PromQL of every panel of dashboard.json.
func DashboardQueries() ([]string, error) {
	var file struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	if err := json.Unmarshal(dashboard, &file); err != nil {
		return nil, fmt.Errorf("dashboard.json: %w", err)
	}
	var queries []string
	for _, panel := range file.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	return queries, nil
}
