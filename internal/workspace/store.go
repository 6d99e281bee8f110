package workspace

// shardStore is a reflector's view of a cache: the part that one shard fills.
type shardStore struct {
	cache  kindCache
	shard  *shard
	listed func()
	// hasList is set once kcp has answered a list.
	hasList bool
}

func (s *shardStore) Add(obj any) error { return s.Update(obj) }
func (s *shardStore) Resync() error     { return nil }

func (s *shardStore) Update(obj any) error {
	s.cache.put(s.shard, obj)
	return nil
}

func (s *shardStore) Delete(obj any) error {
	s.cache.remove(obj)
	return nil
}

func (s *shardStore) Replace(objs []any, _ string) error {
	s.cache.replace(s.shard, objs)
	// A list shows no trace of an object that came and went while the watch was
	// down. A reconciler may have made or read it meanwhile, and now waits for news of it.
	s.shard.sweep()
	if !s.hasList && s.shard.unlisted.Add(-1) == 0 {
		close(s.shard.complete)
	}
	s.hasList = true
	s.listed()
	return nil
}
