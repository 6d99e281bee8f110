package target

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

func at(version string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: "a", ResourceVersion: version}
}

// listedFeed has listed one object at version 10.
func listedFeed(t *testing.T) *feed {
	f := &feed{target: &Target{tenant: newTenant("alice")}, epoch: 1, entries: map[Key]*entry{}}
	_, err := f.replace([]metav1.ObjectMeta{at("10")}, "10")
	require.NoError(t, err)
	return f
}

func TestRepliesAndEventsAgreeInAnyOrder(t *testing.T) {
	event := func(eventType watch.EventType, version string) func(*feed) {
		return func(f *feed) { _, _ = f.record(eventType, at(version)) }
	}
	reply := func(version string) func(*feed) { return func(f *feed) { f.learn(at(version), []byte("body")) } }
	beginList := func(f *feed) { f.epoch++ }
	endList := func(version string, all ...metav1.ObjectMeta) func(*feed) {
		return func(f *feed) { _, _ = f.replace(all, version) }
	}
	for name, c := range map[string]struct {
		steps []func(*feed)
		want  string
	}{
		"a reply before its event":           {[]func(*feed){reply("11"), event(watch.Modified, "11")}, "11body"},
		"a reply after its event":            {[]func(*feed){event(watch.Modified, "11"), reply("11")}, "11body"},
		"a reply after a later event":        {[]func(*feed){event(watch.Modified, "12"), reply("11")}, "12"},
		"a reply after the deletion":         {[]func(*feed){event(watch.Deleted, "12"), reply("11")}, ""},
		"a re-creation before the deletion":  {[]func(*feed){reply("12"), event(watch.Deleted, "11")}, "12body"},
		"a change after a reply":             {[]func(*feed){reply("10"), event(watch.Modified, "11")}, "11"},
		"a deletion while the watch is down": {[]func(*feed){reply("11"), beginList, endList("12")}, ""},
		"a reply during a list":              {[]func(*feed){beginList, reply("13"), endList("12")}, "13body"},
		"a list with no change":              {[]func(*feed){reply("10"), beginList, endList("12", at("10"))}, "10body"},
		"a server restored from a backup":    {[]func(*feed){reply("11"), beginList, endList("5", at("4"))}, "4"},
	} {
		f := listedFeed(t)
		for _, step := range c.steps {
			step(f)
		}
		known := ""
		if e := f.entries[Key{Name: "a"}]; e != nil {
			known = e.meta.ResourceVersion + string(e.body)
		}
		assert.Equal(t, c.want, known, name)
		f.clear()
		assert.Zero(t, f.target.tenant.bytes, name)
	}
}

func TestATenantsMemoryIsBounded(t *testing.T) {
	f := listedFeed(t)
	f.target.tenant.bytes = maxBytes
	f.learn(at("10"), []byte("body"))
	assert.Nil(t, f.entries[Key{Name: "a"}].body)
	_, err := f.record(watch.Added, metav1.ObjectMeta{Name: "b", ResourceVersion: "11"})
	assert.ErrorIs(t, err, errTooMany)
}

func TestKubectlsCopyOfAnObjectIsNotKept(t *testing.T) {
	meta := slim(metav1.ObjectMeta{Annotations: map[string]string{corev1.LastAppliedConfigAnnotation: "hunter2", "owner": "shop"}})
	assert.Equal(t, map[string]string{"owner": "shop"}, meta.Annotations)
}
