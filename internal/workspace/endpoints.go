package workspace

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kcp-tender/tender/internal/connect"
)

// followSlice reports the URLs of the export's endpoint slice each time they
// may have changed, until ctx ends. While the slice is gone or kcp is silent,
// the last URLs stand.
func (m *Manager) followSlice(ctx context.Context, report func(urls []string)) {
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(apisv1alpha1.SchemeGroupVersion.WithKind("APIExportEndpointSlice"), meta.RESTScopeRoot)
	retry(ctx, nil, func() {
		provider, err := client.NewWithWatch(m.config, client.Options{HTTPClient: m.http, Scheme: m.options.Scheme, Mapper: mapper})
		if err == nil {
			err = m.watchSlice(ctx, provider, report)
		}
		if err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Cannot follow the endpoint slice; check that `tender install` ran in this workspace")
		}
	})
}

func (m *Manager) watchSlice(ctx context.Context, provider client.WithWatch, report func([]string)) error {
	slice := &apisv1alpha1.APIExportEndpointSlice{ObjectMeta: metav1.ObjectMeta{Name: m.options.Export}}
	err := provider.Get(ctx, client.ObjectKeyFromObject(slice), slice)
	if apierrors.IsNotFound(err) {
		// Before v0.29, kcp does not bring a deleted slice back.
		log.FromContext(ctx).Info("Re-creating the endpoint slice")
		// Newer kcp adds a shard's URL at its first binding only if the slice spells the path as bindings do.
		path, _ := connect.Path(m.config)
		slice.Spec.APIExport = apisv1alpha1.ExportBindingReference{Path: path.String(), Name: m.options.Export}
		err = client.IgnoreAlreadyExists(provider.Create(ctx, slice))
	}
	if err != nil {
		return err
	}

	// With no resourceVersion, the watch opens with the slice as it is now.
	changes, err := provider.Watch(ctx, &apisv1alpha1.APIExportEndpointSliceList{}, client.MatchingFields{"metadata.name": slice.Name})
	if err != nil {
		return err
	}
	defer changes.Stop()
	for change := range changes.ResultChan() {
		slice, isSlice := change.Object.(*apisv1alpha1.APIExportEndpointSlice)
		switch {
		case !isSlice:
			return fmt.Errorf("the watch ended: %w", apierrors.FromObject(change.Object))
		case change.Type == watch.Deleted:
			return nil
		case len(slice.Status.Conditions) == 0 && len(slice.Status.APIExportEndpoints) == 0:
			continue // kcp has not looked at this slice yet.
		}
		urls := make([]string, len(slice.Status.APIExportEndpoints))
		for i, endpoint := range slice.Status.APIExportEndpoints {
			urls[i] = endpoint.URL
		}
		report(urls)
	}
	return nil
}

// setShards starts a shard for each new URL, and stops those whose URL has gone.
func (m *Manager) setShards(ctx context.Context, running *sync.WaitGroup, urls []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sliceSeen = true
	for url, s := range m.shards {
		if !slices.Contains(urls, url) {
			s.stop()
			delete(m.shards, url)
			m.leaving = append(m.leaving, s)
		}
	}
	m.leaving = slices.DeleteFunc(m.leaving, func(s *shard) bool { return isClosed(s.done) })
	leaving := slices.Clone(m.leaving)
	for _, url := range urls {
		if m.shards[url] != nil {
			continue
		}
		shardCtx, stop := context.WithCancel(ctx)
		s, err := newShard(m, url, stop)
		if err != nil {
			stop()
			log.FromContext(ctx).Error(err, "Cannot use an endpoint", "url", url)
			continue
		}
		m.shards[url] = s
		running.Go(func() {
			// A shard that comes back, perhaps under another URL, holds the same
			// clusters: the old entries must have left the caches first.
			for _, old := range leaving {
				<-old.done
			}
			s.run(shardCtx)
		})
	}
}

const (
	firstRetry = 100 * time.Millisecond
	lastRetry  = 5 * time.Second
)

// retry calls try again and again until ctx ends, with a pause that grows while
// the tries are short. A signal on soon cuts the pause short.
func retry(ctx context.Context, soon <-chan struct{}, try func()) {
	pause := firstRetry
	for ctx.Err() == nil {
		start := time.Now()
		try()
		if time.Since(start) > lastRetry {
			pause = firstRetry
		}
		select {
		case <-ctx.Done():
		case <-soon:
			pause = firstRetry
		case <-time.After(pause):
			pause = min(2*pause, lastRetry)
		}
	}
}
