package service

import (
	"fmt"
	"net"
	"os"

	"k8s.io/apimachinery/pkg/runtime"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"

	"github.com/kcp-tender/tender/internal/installation"
	"github.com/kcp-tender/tender/internal/replica"
)

func newReplica(options Options, listening net.Addr) (*replica.Replica, error) {
	name := options.ReplicaName
	if name == "" {
		// The same after a restart, yet never that of another running process: we hold the address.
		host, err := os.Hostname()
		if err != nil {
			return nil, fmt.Errorf("reading the host's name: %w; pass --replica-name", err)
		}
		name = host + "_" + listening.String()
	}
	config := rest.CopyConfig(options.Config)
	config.QPS = -1
	config.ContentType = runtime.ContentTypeJSON
	coordination, err := coordinationv1client.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("connecting to kcp: %w", err)
	}
	return replica.New(name, options.LeaseDuration, coordination.Leases(installation.Namespace)), nil
}
