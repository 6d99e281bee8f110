package ordeal

import (
	"context"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/test/framework/trading"
)

const reconnectEvery = 100 * time.Millisecond

// watch shows the rules every state of a tenant's objects, straight from kcp.
func (s *Stage) watch(running *sync.WaitGroup, trader *trading.Trader) {
	for _, list := range []client.ObjectList{&api.BidList{}, &api.ComputeVMList{}, &api.BidderList{}} {
		f := &follower{kube: trader.Client, list: list, see: s.see}
		require.NoError(s.t, f.relist(s.t.Context()))
		running.Go(func() { wait.UntilWithContext(s.t.Context(), f.follow, reconnectEvery) })
	}
}

func (s *Stage) see(obj client.Object, isGone bool) {
	obj.SetManagedFields(nil)
	if bidder, ok := obj.(*api.Bidder); ok {
		if reason := trading.Reason(bidder.Status.Conditions, api.ConditionReady); reason != api.ReasonLoggedIn && reason != api.ReasonPDSUnreachable {
			s.t.Errorf("a Bidder blames its tenant for a fault: %v", bidder.Status.Conditions)
		}
		return
	}
	l := s.lifeIn(obj.GetName())
	if l == nil {
		s.t.Errorf("%T %s belongs to no life", obj, obj.GetName())
		return
	}
	var broken []string
	l.mu.Lock()
	switch obj := obj.(type) {
	case *api.Bid:
		broken = brokenRules(l.bid, obj, isGone, time.Now())
		l.bid, l.isGone = obj, isGone
	case *api.ComputeVM:
		l.machines[obj.UID] = !isGone
	}
	l.mu.Unlock()
	for _, rule := range broken {
		l.fail("%s", rule)
	}
}

// follower is a watch that outlasts kcp. An informer would do, but for its long pauses, in which history is lost.
type follower struct {
	kube    client.WithWatch
	list    client.ObjectList
	see     func(obj client.Object, isGone bool)
	known   map[string]client.Object
	version string
}

func (f *follower) follow(ctx context.Context) {
	if f.version == "" && f.relist(ctx) != nil {
		return
	}
	changes, err := f.kube.Watch(ctx, f.list, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: f.version}})
	if err != nil {
		f.version = ""
		return
	}
	defer changes.Stop()
	for change := range changes.ResultChan() {
		obj, ok := change.Object.(client.Object)
		if !ok {
			f.version = ""
			return
		}
		f.version, f.known[obj.GetName()] = obj.GetResourceVersion(), obj
		if change.Type == watch.Deleted {
			delete(f.known, obj.GetName())
		}
		f.see(obj, change.Type == watch.Deleted)
	}
}

func (f *follower) relist(ctx context.Context) error {
	list, _ := f.list.DeepCopyObject().(client.ObjectList)
	if err := f.kube.List(ctx, list); err != nil {
		return err
	}
	missing := f.known
	f.version, f.known = list.GetResourceVersion(), map[string]client.Object{}
	err := meta.EachListItem(list, func(item runtime.Object) error {
		obj, _ := item.(client.Object)
		f.known[obj.GetName()] = obj
		delete(missing, obj.GetName())
		f.see(obj, false)
		return nil
	})
	for _, obj := range missing {
		f.see(obj, true)
	}
	return err
}
