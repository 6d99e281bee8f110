package secrets

import (
	"context"
	"fmt"

	"github.com/kcp-dev/logicalcluster/v3"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kcp-tender/tender/internal/delivery/target"
)

// Direct returns a Store for a command, which reads one workspace with its user's rights. What those do not
// reach counts as absent, and is named to withheld. The workspace itself comes without credentials: the user has some.
func Direct(reader client.Reader, withheld func(what string)) *Store {
	return &Store{objects: direct{reader, withheld}, own: func(string, string) target.Credentials { return target.Credentials{} }}
}

type direct struct {
	reader   client.Reader
	withheld func(what string)
}

func (d direct) secrets(ctx context.Context, scope Scope, secretType string) (found []object, err error) {
	for _, namespace := range scope.Namespaces {
		var list corev1.SecretList
		err := d.reader.List(ctx, &list, client.InNamespace(namespace), client.MatchingLabels{TypeLabel: secretType})
		if err := d.excuse(err, "the Secrets in "+namespace); err != nil {
			return nil, err
		}
		for _, secret := range list.Items {
			found = append(found, object{&secret.ObjectMeta, textOf(&secret)})
		}
	}
	return found, nil
}

func textOf(secret *corev1.Secret) map[string]string {
	data := make(map[string]string, len(secret.Data))
	for key, value := range secret.Data {
		data[key] = string(value)
	}
	return data
}

func (d direct) configMaps(ctx context.Context, scope Scope, name string) (found []object, err error) {
	for _, namespace := range scope.Namespaces {
		var configMap corev1.ConfigMap
		if err := d.reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &configMap); err == nil {
			found = append(found, object{&configMap.ObjectMeta, configMap.Data})
		} else if err := d.excuse(err, "the ConfigMaps in "+namespace); err != nil {
			return nil, err
		}
	}
	return found, nil
}

func (d direct) excuse(err error, what string) error {
	if apierrors.IsForbidden(err) {
		d.withheld(what)
	} else if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("reading %s: %w", what, err)
	}
	return nil
}

func (direct) token(context.Context, logicalcluster.Name) (string, error) { return "", nil }
func (direct) claimed(logicalcluster.Name, string) error                  { return nil }
