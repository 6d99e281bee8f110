package workspace

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/kcp-dev/logicalcluster/v3"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/kcp-tender/tender/internal/connect"
)

func newTestCache(t *testing.T) *Cache[*corev1.ConfigMap] {
	m, err := New(&rest.Config{Host: "http://127.0.0.1:1"}, Options{Export: "test", Scheme: connect.Scheme()})
	require.NoError(t, err)
	return Watch(m, &corev1.ConfigMap{}, "configmaps", meta.RESTScopeNamespace)
}

func object(cluster, name, version, colour string) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, ResourceVersion: version, UID: "uid",
			Annotations:   map[string]string{logicalcluster.AnnotationKey: cluster, corev1.LastAppliedConfigAnnotation: "a password"},
			ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "kubectl"}},
		},
		Data: map[string]string{"colour": colour},
	}
}

func colour(c *Cache[*corev1.ConfigMap], cluster logicalcluster.Name) string {
	if obj, found := c.Get(Request{Cluster: cluster, Name: "x"}); found {
		return obj.Data["colour"]
	}
	return "absent"
}

func TestCacheKeepsWorkspacesApart(t *testing.T) {
	c, s := newTestCache(t), &shard{}
	byColour := c.AddIndex(func(obj *corev1.ConfigMap) []string { return []string{obj.Data["colour"]} })
	c.replace(s, []any{object("a", "x", "1", "red"), object("b", "x", "2", "red")})
	c.put(s, object("b", "x", "3", "blue"))

	require.Equal(t, "red", colour(c, "a"))
	require.Equal(t, "blue", colour(c, "b"))
	require.Equal(t, 1, byColour.Count("a", "red"))
	require.Empty(t, byColour.Find("b", "red"))
	require.Len(t, byColour.Find("b", "blue"), 1)

	held := c.List("a")[0]
	require.NotContains(t, held.Annotations, corev1.LastAppliedConfigAnnotation)
	require.Nil(t, held.ManagedFields)
}

func TestRelistEvictsOnlyItsOwnShardsObjects(t *testing.T) {
	c, one, other := newTestCache(t), &shard{}, &shard{}
	var deleted []Request
	c.OnChange(func(before, after *corev1.ConfigMap) {
		if after == nil {
			deleted = append(deleted, RequestFor(before))
		}
	})
	c.put(one, object("a", "x", "1", "red"))
	c.put(other, object("b", "x", "1", "red"))
	c.replace(one, nil)

	require.Equal(t, []Request{{Cluster: "a", Name: "x"}}, deleted)
	require.Equal(t, "red", colour(c, "b"))
	require.Nil(t, c.manager.shardOf("a"))
	require.Same(t, other, c.manager.shardOf("b"))
}

func TestCacheNeverGoesBehindOurOwnWrite(t *testing.T) {
	c, s := newTestCache(t), &shard{}
	c.put(s, object("a", "x", "8", "red"))
	c.wrote(object("a", "x", "10", "blue"))
	c.put(s, object("a", "x", "9", "green"))
	require.Equal(t, "blue", colour(c, "a"))

	c.remove(object("a", "x", "12", "blue"))
	c.wrote(object("a", "x", "11", "blue"))
	require.Equal(t, "absent", colour(c, "a"), "a late answer must not bring a deleted object back")
}

const (
	goodJSON = `{"metadata":{"name":"x","resourceVersion":"1","annotations":{"kcp.io/cluster":"a"}},"data":{"colour":"red"}}`
	oddJSON  = `{"data":7,"metadata":{"name":"x","resourceVersion":"2","finalizers":["f"],"annotations":{"kcp.io/cluster":"b"}}}`
)

func TestAnUnreadableObjectSpoilsNoList(t *testing.T) {
	body := fmt.Sprintf(`{"apiVersion":"v1","items":[%s,%s],"kind":"List","metadata":{"resourceVersion":"9"}}`, oddJSON, goodJSON)
	list, err := decodeList(strings.NewReader(body), &corev1.ConfigMap{})
	require.NoError(t, err)
	require.Equal(t, "9", list.ResourceVersion)

	c := newTestCache(t)
	c.replace(&shard{}, []any{list.Items[0], list.Items[1]})
	require.Equal(t, "red", colour(c, "a"))
	require.Equal(t, "absent", colour(c, "b"))
	odd, cause := c.Unreadable(Request{Cluster: "b", Name: "x"})
	require.ErrorContains(t, cause, "data")
	require.Equal(t, []string{"f"}, odd.Finalizers)

	_, err = decodeList(strings.NewReader(body[:len(body)-1]), &corev1.ConfigMap{})
	require.Error(t, err, "a list that was cut short must not count as whole")
}

func TestAnUnreadableObjectEndsNoWatch(t *testing.T) {
	stream := fmt.Sprintf("{\"type\":\"ADDED\",\"object\":%s}\n{\"type\":\"MODIFIED\",\"object\":%s}\n", oddJSON, goodJSON) +
		`{"type":"ERROR","object":{"kind":"Status","code":410}}` + "\n"
	decoder := &eventDecoder{lines: bufio.NewReader(strings.NewReader(stream)), kind: &corev1.ConfigMap{}}

	for _, want := range []struct {
		kind   watch.EventType
		object any
	}{{watch.Added, &unreadableObject{}}, {watch.Modified, &corev1.ConfigMap{}}, {watch.Error, &metav1.Status{}}} {
		kind, obj, err := decoder.Decode()
		require.NoError(t, err)
		require.Equal(t, want.kind, kind)
		require.IsType(t, want.object, obj)
	}
	_, _, err := decoder.Decode()
	require.ErrorIs(t, err, io.EOF)
}
