package target

import (
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"
)

// An entry is what a feed knows of one object. Entries are replaced, never changed.
type entry struct {
	meta metav1.ObjectMeta
	// body is the whole object at that resource version, in JSON, or nil.
	body []byte
	// aheadIn is the epoch in which the entry was learned from a reply, before the watch brought it.
	aheadIn int
}

func (e *entry) size() int {
	if e == nil {
		return 0
	}
	return sizeOf(&e.meta) + len(e.body)
}

func isNewer(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err == nil && order > 0
}

// put stores an entry, or removes it if e is nil, and keeps the tenant's account.
func (f *feed) put(key Key, e *entry) {
	f.target.tenant.bytes += e.size() - f.entries[key].size()
	if e == nil {
		delete(f.entries, key)
	} else {
		f.entries[key] = e
	}
}

func (f *feed) clear() {
	for key := range f.entries {
		f.put(key, nil)
	}
}

func (f *feed) isOverfull() bool {
	return len(f.entries) > maxListed || f.target.tenant.bytes > maxBytes
}

// replace makes the entries those of a list, and returns whom that concerns.
func (f *feed) replace(all []metav1.ObjectMeta, version string) ([]func(), error) {
	concerned := map[*follower]bool{}
	change := func(key Key, after *entry) {
		before := f.entries[key]
		if before != nil && before.aheadIn == f.epoch && isNewer(before.meta.ResourceVersion, version) {
			return
		}
		f.put(key, after)
		for follower := range f.followers {
			concerned[follower] = concerned[follower] || follower.isConcerned(key, before, after)
		}
	}
	present := make(map[Key]bool, len(all))
	for _, meta := range all {
		key := f.key(meta.Namespace, meta.Name)
		present[key] = true
		if known := f.entries[key]; known == nil || known.meta.ResourceVersion != meta.ResourceVersion {
			change(key, &entry{meta: meta})
		}
	}
	for key := range f.entries {
		if !present[key] {
			change(key, nil)
		}
	}
	f.version = version
	if f.isOverfull() {
		return nil, errTooMany
	}
	return f.callbacks(func(follower *follower) bool { return concerned[follower] }), nil
}

// record takes in an event of the watch, and returns whom it concerns.
func (f *feed) record(event watch.EventType, meta metav1.ObjectMeta) ([]func(), error) {
	f.version = meta.ResourceVersion
	if event == watch.Bookmark || f.isClosed {
		return nil, nil
	}
	key := f.key(meta.Namespace, meta.Name)
	known, after := f.entries[key], &entry{meta: meta}
	before := known
	switch event {
	case watch.Added:
		before = nil
	case watch.Deleted:
		before, after = after, nil
	}
	// A reply may have brought this version, or a later one, already.
	isKnown := known != nil && (isNewer(known.meta.ResourceVersion, meta.ResourceVersion) ||
		after != nil && known.meta.ResourceVersion == meta.ResourceVersion)
	if !isKnown {
		f.put(key, after)
	}
	if f.isOverfull() {
		return nil, errTooMany
	}
	return f.callbacks(func(follower *follower) bool { return follower.isConcerned(key, before, after) }), nil
}

// learn takes in an object from a reply, unless the watch knows better.
func (f *feed) learn(meta metav1.ObjectMeta, body []byte) {
	if _, isLabelled := meta.Labels[f.selector]; f.isClosed || f.err != nil || f.selector != "" && !isLabelled {
		return
	}
	// Half of the budget is kept for metadata, which cannot be read again on demand.
	if f.target.tenant.bytes+len(body) > maxBytes/2 {
		body = nil
	}
	key := f.key(meta.Namespace, meta.Name)
	switch known := f.entries[key]; {
	case known != nil && known.meta.ResourceVersion == meta.ResourceVersion:
		f.put(key, &entry{known.meta, body, known.aheadIn})
	case isNewer(meta.ResourceVersion, f.version) && (known == nil || isNewer(meta.ResourceVersion, known.meta.ResourceVersion)):
		f.put(key, &entry{meta, body, f.epoch})
	}
}

// forgetBody makes the next reader ask the server for the object.
func (f *feed) forgetBody(key Key) {
	if known := f.entries[key]; known != nil && known.body != nil {
		f.put(key, &entry{meta: known.meta, aheadIn: known.aheadIn})
	}
}

func metadataOf(body []byte) (metav1.ObjectMeta, bool) {
	var partial metav1.PartialObjectMetadata
	err := json.Unmarshal(body, &partial)
	return slim(partial.ObjectMeta), err == nil
}

// feedsOf returns the feeds whose scope an object lies in.
func (t *Target) feedsOf(key Key) (feeds []*feed) {
	for s, f := range t.feeds {
		if s.Group == key.Group && s.Kind == key.Kind && slices.Contains([]string{"", key.Namespace}, s.namespace) {
			feeds = append(feeds, f)
		}
	}
	return feeds
}

// Wrote shows the answer to a write to followers at once, so that they need neither wait for the watch nor read it back.
func (t *Target) Wrote(obj *unstructured.Unstructured) {
	body, err := obj.MarshalJSON()
	meta, ok := metadataOf(body)
	if err != nil || !ok {
		return
	}
	ref := RefOf(obj)
	t.tenant.mu.Lock()
	defer t.tenant.mu.Unlock()
	for _, f := range t.feedsOf(ref.Key) {
		if f.Version == ref.Version {
			f.learn(meta, body)
		} else {
			f.forgetBody(ref.Key)
		}
	}
}

// Deleted makes followers see the effect of a deletion at once, whether the object is gone or waits for finalizers.
func (t *Target) Deleted(key Key) {
	t.tenant.mu.Lock()
	defer t.tenant.mu.Unlock()
	for _, f := range t.feedsOf(key) {
		f.forgetBody(key)
	}
}
