// Package link is an agent's connection to its workspace.
package link

import (
	"context"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	eraserv1 "github.com/kcp-tender/tender/apis/eraser/v1"
	socialweb "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/connect"
)

const (
	// FieldOwner is the agent's name in managed fields.
	FieldOwner = "tender-agent"

	requestTimeout = 30 * time.Second
	firstRetry     = 250 * time.Millisecond
	longestRetry   = 30 * time.Second
)

// A Link reads from kcp and writes to it, each request within a time limit.
type Link struct {
	client.Client
	watcher client.WithWatch
}

// New returns a Link that makes no discovery calls, so that an export that is not bound concerns only the job that needs it.
func New(config *rest.Config) (*Link, error) {
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(eraserv1.GroupVersion.WithKind("ImageHost"), meta.RESTScopeRoot)
	mapper.Add(socialweb.GroupVersion.WithKind("ComputeVM"), meta.RESTScopeRoot)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("ConfigMap"), meta.RESTScopeNamespace)
	options := client.Options{Scheme: connect.Scheme(eraserv1.AddToScheme, socialweb.AddToScheme), Mapper: mapper, FieldOwner: FieldOwner}
	watcher, err := client.NewWithWatch(config, options)
	if err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.Timeout = requestTimeout
	limited, err := client.New(config, options)
	return &Link{limited, watcher}, err
}

// Follow returns an informer, not yet running, of the objects of one kind that only selects.
// It calls changed, which must not block, after each change.
func (l *Link) Follow(kind client.Object, list client.ObjectList, only fields.Selector, changed func()) (toolscache.SharedInformer, error) {
	narrowed := func(options metav1.ListOptions) *client.ListOptions {
		return &client.ListOptions{Raw: &options, FieldSelector: only, Limit: options.Limit, Continue: options.Continue}
	}
	informer := toolscache.NewSharedInformer(plainLists{&toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			into, _ := list.DeepCopyObject().(client.ObjectList)
			return into, l.List(ctx, into, narrowed(options))
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return l.watcher.Watch(ctx, list, narrowed(options))
		},
	}}, kind, 0)
	err := informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, _ *toolscache.Reflector, err error) {
		logr.FromContextOrDiscard(ctx).V(1).Info("The watch broke, and will be opened again", "cause", err.Error())
	})
	if err != nil {
		return nil, err
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { changed() }, UpdateFunc: func(_, _ any) { changed() }, DeleteFunc: func(any) { changed() },
	})
	return informer, err
}

// plainLists does without streaming lists, which older kcp does not serve.
type plainLists struct{ *toolscache.ListWatch }

func (plainLists) IsWatchListSemanticsUnSupported() bool { return true }

// A Loop repeats a job's pass. Wake may be called from anywhere.
type Loop struct {
	export string
	woken  chan struct{}
}

// NewLoop returns the loop of the job that needs export.
func NewLoop(export string) *Loop { return &Loop{export, make(chan struct{}, 1)} }

// Wake asks for a pass soon.
func (l *Loop) Wake() {
	select {
	case l.woken <- struct{}{}:
	default:
	}
}

// Run calls pass until ctx ends: when woken, after the time that it returned, and ever less often while it fails.
func (l *Loop) Run(ctx context.Context, pass func(context.Context) (time.Duration, error)) {
	retry := firstRetry
	for ctx.Err() == nil {
		after, err := pass(ctx)
		woken := l.woken
		switch {
		case err == nil || ctx.Err() != nil:
			retry = firstRetry
		case apierrors.IsConflict(err):
			after, woken = wait.Jitter(firstRetry, 1), nil
		default:
			// The pass's own writes wake it, and must not cut the wait short.
			after, woken, retry = wait.Jitter(retry, 0.5), nil, min(2*retry, longestRetry)
			logr.FromContextOrDiscard(ctx).Error(err, l.advice(err), "retryIn", after.Round(time.Millisecond).String())
		}
		select {
		case <-ctx.Done():
		case <-woken:
		case <-time.After(after):
		}
	}
}

func (l *Loop) advice(err error) string {
	switch {
	case apierrors.IsNotFound(err):
		return "This job waits until the workspace binds " + l.export + ": see `tender bind`"
	case apierrors.IsForbidden(err), apierrors.IsUnauthorized(err):
		return "kcp refuses this job: run `tender agent account` with this host's --name and all its jobs, and use the kubeconfig that it prints"
	}
	return "This job will try again"
}
