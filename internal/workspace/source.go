package workspace

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"

	kcpmetadata "github.com/kcp-dev/client-go/metadata"
	"github.com/kcp-dev/logicalcluster/v3"
	"github.com/prometheus/client_golang/prometheus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// unreadableObject stands in for an object that does not fit its Go type. It has only the metadata.
type unreadableObject struct {
	client.Object
	cause error
}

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

// decodeList reads a list item by item, so that its text is never in memory whole.
func decodeList(body io.Reader, kind client.Object) (*metainternalversion.List, error) {
	list := &metainternalversion.List{}
	stream := json.NewDecoder(body)
	var raw json.RawMessage
	items := func() error {
		if start, err := stream.Token(); err != nil || start == nil {
			return err
		}
		for stream.More() {
			if err := stream.Decode(&raw); err != nil {
				return err
			}
			obj, err := decodeObject(raw, kind)
			if err != nil {
				return err
			}
			obj.SetManagedFields(nil)
			list.Items = append(list.Items, obj)
		}
		_, err := stream.Token()
		return err
	}

	token, err := stream.Token()
	for err == nil && token != json.Delim('}') {
		switch token {
		case json.Delim('{'):
		case "items":
			err = items()
		case "metadata":
			err = stream.Decode(&list.ListMeta)
		default:
			err = stream.Decode(&raw)
		}
		if err == nil {
			token, err = stream.Token()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("reading a list: %w", err)
	}
	return list, nil
}

func decodeObject(data []byte, kind client.Object) (client.Object, error) {
	obj := blank(kind)
	cause := kubejson.Unmarshal(data, obj)
	if cause == nil {
		return obj, nil
	}
	var envelope struct {
		Metadata json.RawMessage `json:"metadata"`
	}
	if err := kubejson.Unmarshal(data, &envelope); err != nil {
		return nil, err
	}
	obj = blank(kind)
	return &unreadableObject{obj, cause}, kubejson.Unmarshal(fmt.Appendf(nil, `{"metadata":%s}`, envelope.Metadata), obj)
}

func blank(kind client.Object) client.Object {
	obj, _ := kind.DeepCopyObject().(client.Object)
	return obj
}

// eventDecoder reads a watch, which has one event on each line.
type eventDecoder struct {
	body  io.Closer
	lines *bufio.Reader
	kind  client.Object
}

type watchEvent[T any] struct {
	Type   watch.EventType `json:"type"`
	Object T               `json:"object"`
}

func (d *eventDecoder) Close() { _ = d.body.Close() }

func (d *eventDecoder) Decode() (watch.EventType, runtime.Object, error) {
	line, err := d.lines.ReadBytes('\n')
	if err != nil {
		return "", nil, err
	}
	// Nearly every event is decoded in this one pass.
	typed := watchEvent[client.Object]{Object: blank(d.kind)}
	if kubejson.Unmarshal(line, &typed) == nil && typed.Type != watch.Error {
		return typed.Type, typed.Object, nil
	}
	var raw watchEvent[json.RawMessage]
	if err := kubejson.Unmarshal(line, &raw); err != nil {
		return "", nil, err
	}
	if raw.Type == watch.Error {
		status := &metav1.Status{}
		return raw.Type, status, kubejson.Unmarshal(raw.Object, status)
	}
	obj, err := decodeObject(raw.Object, d.kind)
	return raw.Type, obj, err
}
