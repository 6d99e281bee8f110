package workspace

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"

	jsonv2 "github.com/go-json-experiment/json"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// unreadableObject stands in for an object that does not fit its Go type. It has only the metadata.
type unreadableObject struct {
	client.Object
	cause error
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

// decodeObject tries JSON v2, which is faster and stricter. Kubernetes' own decoder has the last word.
func decodeObject(data []byte, kind client.Object) (client.Object, error) {
	obj := blank(kind)
	if jsonv2.Unmarshal(data, obj) == nil {
		return obj, nil
	}
	obj = blank(kind)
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
	if jsonv2.Unmarshal(line, &typed) == nil && typed.Type != watch.Error {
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
