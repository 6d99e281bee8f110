package service

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/client-go/rest"

	"github.com/kcp-tender/tender/internal/egress"
	"github.com/kcp-tender/tender/internal/replica"
)

const (
	maxReplicaName   = 253
	maxCallRate      = 1_000_000_000
	minDisk, maxDisk = 1 << 20, 1 << 50
)

// Options configure a process. Start from DefaultOptions.
type Options struct {
	// Config points at the provider workspace, as the controller's account.
	Config *rest.Config
	// Exports names the exports to serve. Empty means all.
	Exports []string
	// ReplicaName is what Leases call this process. Empty means the host's name and the address of Listen.
	ReplicaName string
	// LeaseDuration is how long the other replicas wait for this one when it falls silent.
	LeaseDuration time.Duration

	// Listen is the address for calls from the internet, and PublicURL what callers know it as.
	Listen, PublicURL string
	// TLSCertFile and TLSKeyFile make Listen serve HTTPS.
	TLSCertFile, TLSKeyFile string
	// OpsListen is the address for health, readiness and metrics. Empty means none.
	OpsListen string
	// Pprof adds Go's profiles to OpsListen.
	Pprof bool
	// ShutdownDelay is how long a stopping process still answers calls, so that a load balancer can notice.
	ShutdownDelay time.Duration

	// EgressAllow opens address ranges that are not public: CIDRs, addresses or "loopback".
	EgressAllow []string
	// EgressResolver and EgressDialer replace the system's. The sandbox gives its servers fixed names with them.
	EgressResolver egress.Resolver
	EgressDialer   egress.Dialer

	Market   MarketOptions
	Delivery DeliveryOptions
}

// DeliveryOptions configure the engine of the exports that deploy from Git.
type DeliveryOptions struct {
	// Dir is where the process makes a private folder for checkouts. Empty means the system's temporary folder.
	Dir string
	// Disk bounds all checkouts together, and WorkspaceDisk those of one workspace.
	Disk, WorkspaceDisk resource.QuantityValue
	// ApplicationPoll is how often Applications ask their repositories for news.
	ApplicationPoll time.Duration
	// ApplicationDeletion is how long a deleted Application may wait for its hooks and resources.
	ApplicationDeletion time.Duration
}

// MarketOptions configure the export socialweb.computer.
type MarketOptions struct {
	// PLCURL is the directory of did:plc identities.
	PLCURL string
	// Firehose is the URL of a subscribeRepos or Jetstream stream. Empty means none.
	Firehose string
	// CleanupTimeout is how long a deleted Bid may wait for the market before it is let go.
	CleanupTimeout time.Duration
	// MaxBids is how many Bids the market can cause in one workspace.
	MaxBids int
	// CallRate is how many calls of one method a Bidder takes in a second. One caller gets half of that.
	CallRate float64
}

// DefaultOptions returns the defaults of `tender run`.
func DefaultOptions() Options {
	return Options{
		LeaseDuration: replica.ShortestLease,
		Listen:        "127.0.0.1:8080",
		OpsListen:     "127.0.0.1:8081",
		Market: MarketOptions{
			PLCURL:         "https://plc.directory",
			CleanupTimeout: 2 * time.Minute,
			MaxBids:        10000,
			CallRate:       40,
		},
		Delivery: DeliveryOptions{
			Disk:                resource.QuantityValue{Quantity: resource.MustParse("4Gi")},
			WorkspaceDisk:       resource.QuantityValue{Quantity: resource.MustParse("1Gi")},
			ApplicationPoll:     3 * time.Minute,
			ApplicationDeletion: 10 * time.Minute,
		},
	}
}

func (o Options) validate() error {
	if (o.TLSCertFile == "") != (o.TLSKeyFile == "") {
		return errors.New("--tls-cert-file and --tls-key-file go together")
	}
	if len(o.ReplicaName) > maxReplicaName || strings.ContainsFunc(o.ReplicaName, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return fmt.Errorf("--replica-name: use at most %d printable ASCII characters, and no space", maxReplicaName)
	}
	if o.LeaseDuration < replica.ShortestLease || o.LeaseDuration > replica.LongestLease {
		return fmt.Errorf("--lease-duration must be from %s to %s", replica.ShortestLease, replica.LongestLease)
	}
	if o.Delivery.ApplicationDeletion < time.Second {
		return errors.New("--application-deletion-timeout must be at least 1s")
	}
	if o.ShutdownDelay < 0 {
		return errors.New("--shutdown-delay cannot be negative")
	}
	if o.Pprof && o.OpsListen == "" {
		return errors.New("--pprof needs --ops-listen")
	}
	if o.Listen == "" {
		return errors.New("--listen needs an address, such as 127.0.0.1:8080")
	}
	if o.Market.MaxBids < 1 || o.Market.CleanupTimeout <= 0 {
		return errors.New("--max-market-bids and --cleanup-timeout must be above zero")
	}
	if inRange := o.Market.CallRate > 0 && o.Market.CallRate <= maxCallRate; !inRange {
		return fmt.Errorf("--call-rate must be above zero and at most %d", maxCallRate)
	}
	if disk := o.Delivery.Disk; disk.CmpInt64(minDisk) < 0 || disk.CmpInt64(maxDisk) > 0 {
		return errors.New("--delivery-disk must be between 1Mi and 1Pi, as in 4Gi")
	}
	if share := o.Delivery.WorkspaceDisk; share.CmpInt64(minDisk) < 0 || share.Cmp(o.Delivery.Disk.Quantity) > 0 {
		return errors.New("--delivery-workspace-disk must be between 1Mi and --delivery-disk, as in 1Gi")
	}
	if o.Delivery.ApplicationPoll < time.Second {
		return errors.New("--application-poll must be at least 1s, as in 3m")
	}
	return nil
}
