package trade

import (
	"context"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kcp-tender/tender/internal/installation"
	"github.com/kcp-tender/tender/internal/market"
)

// keys keeps the issuer supplied from the attestation Secret. What was loaded
// once stays, whatever then happens to the Secret or to kcp.
type keys struct {
	issuer *market.Issuer
	source *toolscache.ListWatch
	loaded chan struct{}
}

func newKeys(provider *rest.Config, publicURL string) (*keys, error) {
	issuer, err := market.NewIssuer(publicURL)
	if err != nil {
		return nil, fmt.Errorf("--public-url: %w", err)
	}
	core, err := coreClient(provider)
	if err != nil {
		return nil, err
	}
	name := fields.OneTermEqualSelector("metadata.name", installation.AttestationSecret)
	return &keys{issuer, toolscache.NewListWatchFromClient(core.RESTClient(), "secrets", installation.Namespace, name), make(chan struct{})}, nil
}

func coreClient(provider *rest.Config) (*corev1client.CoreV1Client, error) {
	config := rest.CopyConfig(provider)
	config.ContentType = runtime.ContentTypeJSON
	return corev1client.NewForConfig(config)
}

func (k *keys) follow(ctx context.Context) {
	markLoaded := sync.OnceFunc(func() { close(k.loaded) })
	load := func(obj any) {
		secret, _ := obj.(*corev1.Secret)
		keyring, err := market.ParseKeyring(secret.Data)
		if err == nil {
			err = k.issuer.Add(keyring)
		}
		if err != nil {
			log.FromContext(ctx).Error(err, "Cannot use the attestation Secret", "secret", secret.Name)
			return
		}
		markLoaded()
	}
	_, informer := toolscache.NewInformerWithOptions(toolscache.InformerOptions{
		ListerWatcher: k.source,
		ObjectType:    &corev1.Secret{},
		Handler:       toolscache.ResourceEventHandlerFuncs{AddFunc: load, UpdateFunc: func(_, obj any) { load(obj) }},
	})
	informer.RunWithContext(ctx)
}

func (k *keys) ready() error {
	select {
	case <-k.loaded:
		return nil
	default:
		return fmt.Errorf("no attestation key is loaded from Secret %s/%s: run `tender install`", installation.Namespace, installation.AttestationSecret)
	}
}

func (k *keys) await(ctx context.Context) error {
	select {
	case <-k.loaded:
		return nil
	case <-ctx.Done():
		return k.ready()
	}
}
