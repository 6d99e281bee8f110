// Package monitoring checks config/monitoring with Prometheus's own promtool.
package monitoring
