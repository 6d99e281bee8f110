package workspace

import (
	"bufio"
	"context"
	"io"

	kcpmetadata "github.com/kcp-dev/client-go/metadata"
	"github.com/kcp-dev/logicalcluster/v3"
	"github.com/prometheus/client_golang/prometheus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// typedSource lists and watches a kind across a shard. It decodes each object
// by itself, where client-go would fail the whole list for one tenant's oddity.
func typedSource(s *shard, resource schema.GroupVersionResource, kind client.Object) (*toolscache.ListWatch, error) {
	config := rest.CopyConfig(s.config)
	config.Host += logicalcluster.Wildcard.RequestPath()
	config.GroupVersion = new(resource.GroupVersion())
	config.APIPath = "/apis"
	if resource.Group == "" {
		config.APIPath = "/api"
	}
	config.NegotiatedSerializer = serializer.NewCodecFactory(s.manager.options.Scheme).WithoutConversion()
	wildcard, err := rest.RESTClientForConfigAndClient(config, s.manager.http)
	if err != nil {
		return nil, err
	}
	open := func(ctx context.Context, options metav1.ListOptions) (io.ReadCloser, error) {
		return wildcard.Get().Resource(resource.Resource).
			SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion).Stream(ctx)
	}
	return &toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			body, err := open(ctx, options)
			if err != nil {
				return nil, err
			}
			defer body.Close()
			return decodeList(body, kind)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.Watch = true
			body, err := open(ctx, options)
			if err != nil {
				return nil, err
			}
			reporter := apierrors.NewClientErrorReporter(500, "GET", "ClientWatchDecoding")
			return watch.NewStreamWatcher(&eventDecoder{body, bufio.NewReaderSize(body, 32<<10), kind}, reporter), nil
		},
	}, nil
}

func metadataSource(s *shard, resource schema.GroupVersionResource) (*toolscache.ListWatch, error) {
	clusters, err := kcpmetadata.NewForConfigAndClient(s.config, s.manager.http)
	if err != nil {
		return nil, err
	}
	wildcard := clusters.Resource(resource)
	return &toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return wildcard.List(ctx, options)
		},
		WatchFuncWithContext: wildcard.Watch,
	}, nil
}

// observedSource keeps a gauge of whether the latest list or watch was answered.
type observedSource struct{ *toolscache.ListWatch }

// IsWatchListSemanticsUnSupported turns streaming lists off, which kcp v0.26 lacks.
func (observedSource) IsWatchListSemanticsUnSupported() bool { return true }

func observed(source *toolscache.ListWatch, up prometheus.Gauge) observedSource {
	note := func(err error) {
		if err != nil {
			up.Set(0)
		} else {
			up.Set(1)
		}
	}
	return observedSource{&toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			list, err := source.ListWithContext(ctx, options)
			note(err)
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			changes, err := source.WatchWithContext(ctx, options)
			note(err)
			return changes, err
		},
	}}
}
