package target

import (
	"net/http"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

// Direct returns a target for a command that users run with their own kubeconfig. It is
// unguarded and takes cfg as it is, so a controller must never call it. Close ends its watches.
func (ts *Targets) Direct(cfg *rest.Config) (*Target, error) {
	server, _, err := rest.DefaultServerUrlFor(cfg)
	if err != nil {
		return nil, err
	}
	transport, err := rest.TransportFor(cfg)
	if err != nil {
		return nil, err
	}
	t := ts.blankTarget(newTenant(""), server)
	t.reach.isUp = true
	config := dynamic.ConfigFor(cfg)
	config.QPS = -1
	if t.requests, err = rest.UnversionedRESTClientForConfigAndClient(config, &http.Client{Transport: transport, Timeout: callTimeout}); err != nil {
		return nil, err
	}
	t.dynamic = dynamic.New(t.requests)
	t.streams, err = rest.UnversionedRESTClientForConfigAndClient(config, &http.Client{Transport: transport})
	return t, err
}
