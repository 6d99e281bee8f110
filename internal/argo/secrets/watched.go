package secrets

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/kcp-dev/logicalcluster/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/deployer"
	"github.com/kcp-tender/tender/internal/workspace"
)

// maxBytes is how much a workspace's Secrets may hold in all, and its ConfigMaps as much again.
const maxBytes = 16 << 20

type metadata = metav1.PartialObjectMetadata

// watched is the objects as kcp has them.
type watched struct {
	manager                     *workspace.Manager
	secretCache, configMapCache *workspace.Cache[*metadata]
	secretsByType               workspace.Index[*metadata]
	secretData, configMapData   *memory
}

func (w *watched) claimed(cluster logicalcluster.Name, resource string) error {
	if w.manager.Claimed(cluster, corev1.Resource(resource)) {
		return nil
	}
	return fmt.Errorf("this workspace has not accepted the claim of %s on %s: accept it with `tender bind`", argov1.GroupName, resource)
}

func (w *watched) secrets(ctx context.Context, scope Scope, secretType string) (list []object, err error) {
	for _, namespace := range scope.Namespaces {
		found := w.secretsByType.Find(scope.Workspace, namespace+"/"+secretType)
		if len(found) > maxSecrets {
			return nil, fmt.Errorf("the namespace %s has more than the limit of %d Secrets of type %s", namespace, maxSecrets, secretType)
		}
		slices.SortFunc(found, func(a, b *metadata) int { return strings.Compare(a.Name, b.Name) })
		for _, seen := range found {
			data, err := w.secretData.get(seen, func() (map[string]string, error) {
				var secret corev1.Secret
				err := w.read(ctx, seen, &secret)
				return textOf(&secret), err
			})
			if err != nil {
				return nil, err
			}
			list = append(list, object{&seen.ObjectMeta, data})
		}
	}
	return list, nil
}

func (w *watched) configMaps(ctx context.Context, scope Scope, name string) (list []object, err error) {
	for _, namespace := range scope.Namespaces {
		seen, found := w.configMapCache.Get(workspace.Request{Cluster: scope.Workspace, Namespace: namespace, Name: name})
		if !found {
			continue
		}
		data, err := w.configMapData.get(seen, func() (map[string]string, error) {
			var configMap corev1.ConfigMap
			err := w.read(ctx, seen, &configMap)
			return configMap.Data, err
		})
		if err != nil {
			return nil, err
		}
		list = append(list, object{&seen.ObjectMeta, data})
	}
	return list, nil
}

func (w *watched) token(ctx context.Context, cluster logicalcluster.Name) (string, error) {
	seen, found := w.secretCache.Get(workspace.Request{Cluster: cluster, Namespace: deployer.Namespace, Name: deployer.Secret})
	if !found {
		return "", deployer.ErrMissing
	}
	const key = corev1.ServiceAccountTokenKey
	data, err := w.secretData.get(seen, func() (map[string]string, error) {
		var secret corev1.Secret
		err := w.read(ctx, seen, &secret)
		return map[string]string{key: strings.TrimSpace(string(secret.Data[key]))}, err
	})
	if err == nil && data[key] == "" {
		err = deployer.ErrMissing
	}
	return data[key], err
}

// read fails for another version than the one that was seen, whose labels would not belong to its data.
func (w *watched) read(ctx context.Context, seen *metadata, into client.Object) error {
	req := workspace.RequestFor(seen)
	c, err := w.manager.Client(req.Cluster)
	if err == nil {
		err = c.Get(ctx, req.Key(), into)
	}
	if err == nil && into.GetResourceVersion() != seen.ResourceVersion {
		err = errors.New(req.Key().String() + " has just changed")
	}
	if err != nil {
		return unavailable(err)
	}
	return nil
}

// memory keeps the data of objects for as long as the version that was read is the latest.
type memory struct {
	latest func(workspace.Request) (*metadata, bool)

	mu    sync.Mutex
	held  map[workspace.Request]remembered
	bytes map[logicalcluster.Name]int
}

type remembered struct {
	// of is the cache's own entry, which it replaces when the UID or resourceVersion changes.
	of    *metadata
	data  map[string]string
	bytes int
}

func newMemory(cache *workspace.Cache[*metadata]) *memory {
	m := &memory{latest: cache.Get, held: map[workspace.Request]remembered{}, bytes: map[logicalcluster.Name]int{}}
	cache.OnChange(func(before, after *metadata) { m.changed(workspace.RequestFor(workspace.Either(before, after))) })
	return m
}

func (m *memory) get(seen *metadata, read func() (map[string]string, error)) (map[string]string, error) {
	req := workspace.RequestFor(seen)
	m.mu.Lock()
	held := m.held[req]
	m.mu.Unlock()
	if held.of == seen {
		return held.data, nil
	}

	data, err := read()
	if err != nil {
		return nil, err
	}
	held = remembered{of: seen, data: data}
	for key, value := range data {
		held.bytes += len(key) + len(value)
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	// If the object has changed meanwhile, no later change may come to drop it.
	if latest, _ := m.latest(req); latest != seen {
		return data, nil
	}
	m.drop(req)
	if m.bytes[req.Cluster]+held.bytes > maxBytes {
		return nil, fmt.Errorf("with %s, this workspace's repository and cluster settings pass the limit of %d MiB: delete some", req.Key(), maxBytes>>20)
	}
	m.held[req] = held
	m.bytes[req.Cluster] += held.bytes
	return data, nil
}

func (m *memory) changed(req workspace.Request) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if latest, _ := m.latest(req); latest != m.held[req].of {
		m.drop(req)
	}
}

func (m *memory) drop(req workspace.Request) {
	if m.bytes[req.Cluster] -= m.held[req].bytes; m.bytes[req.Cluster] == 0 {
		delete(m.bytes, req.Cluster)
	}
	delete(m.held, req)
}
