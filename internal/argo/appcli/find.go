// Package appcli is the work of `tender app`. It acts with its user's rights only.
package appcli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/connect"
	"github.com/kcp-tender/tender/internal/poll"
)

// Workspace is a workspace as the user sees it.
type Workspace struct {
	config *rest.Config
	client client.WithWatch
}

// Connect returns the workspace that config points at.
func Connect(config *rest.Config) (*Workspace, error) {
	c, err := connect.Client(config, argov1.AddToScheme)
	return &Workspace{config, c}, err
}

// Names lists the Applications as NAMESPACE/NAME, or by name alone if a namespace is given.
func (w *Workspace) Names(ctx context.Context, namespace string) (names []string, err error) {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(argov1.GroupVersion.WithKind("ApplicationList"))
	err = w.client.List(ctx, list, client.InNamespace(namespace))
	for _, app := range list.Items {
		names = append(names, strings.TrimPrefix(app.Namespace+"/"+app.Name, namespace+"/"))
	}
	return names, explain(err)
}

// Find returns the Application called NAME or NAMESPACE/NAME. Without a namespace it is the only one of that name.
func (w *Workspace) Find(ctx context.Context, namespace, name string) (*argov1.Application, error) {
	if namespace == "" && !strings.Contains(name, "/") {
		names, err := w.Names(ctx, "")
		if apierrors.IsForbidden(err) {
			return nil, fmt.Errorf("you may not search all namespaces: name one, as in NAMESPACE/%s", name)
		} else if err != nil {
			return nil, err
		}
		switch names = slices.DeleteFunc(names, func(full string) bool { return !strings.HasSuffix(full, "/"+name) }); len(names) {
		case 0:
			return nil, fmt.Errorf("there is no Application %q in this workspace: `kubectl get applications -A` lists them", name)
		case 1:
			name = names[0]
		default:
			return nil, fmt.Errorf("there are several Applications of that name: choose one of %s", strings.Join(names, ", "))
		}
	}
	key := client.ObjectKey{Namespace: namespace, Name: name}
	if before, after, found := strings.Cut(name, "/"); found {
		if key = (client.ObjectKey{Namespace: before, Name: after}); namespace != "" && namespace != before {
			return nil, fmt.Errorf("%s is not in the namespace %s: name the namespace once", name, namespace)
		}
	}
	app := &argov1.Application{}
	return app, explain(w.client.Get(ctx, key, app))
}

func explain(err error) error {
	if meta.IsNoMatchError(err) {
		return errors.New("this workspace has no Applications: choose another, or run `tender bind PROVIDER:argoproj.io`")
	}
	return err
}

// edit stores what change does to the latest state of app, and leaves the answer there.
func (w *Workspace) edit(ctx context.Context, app *argov1.Application, change func() error) error {
	patience := retry.DefaultRetry
	patience.Steps = 50 // A sync writes often.
	return poll.Retry(patience, apierrors.IsConflict, func() error {
		if err := w.client.Get(ctx, client.ObjectKeyFromObject(app), app); err != nil {
			return err
		}
		before := app.DeepCopy()
		if err := change(); err != nil {
			return err
		}
		return w.client.Patch(ctx, app, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	})
}

// await returns the first state, from app's on, of which done is true. It watches, as a state may last only a moment.
func (w *Workspace) await(ctx context.Context, app *argov1.Application, done func(*argov1.Application) bool) (*argov1.Application, error) {
	if done(app) {
		return app, nil
	}
	err := poll.Until(ctx, func(ctx context.Context) (string, error) {
		changes, err := w.client.Watch(ctx, &argov1.ApplicationList{}, client.InNamespace(app.Namespace),
			client.MatchingFields{"metadata.name": app.Name}, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: app.ResourceVersion}})
		if err != nil {
			return "", err
		}
		defer changes.Stop()
		for change := range changes.ResultChan() {
			next, isApp := change.Object.(*argov1.Application)
			if !isApp {
				app.ResourceVersion = "" // It has expired, so the next watch begins with the present state.
				break
			}
			if app = next; done(app) {
				return "", nil
			} else if change.Type == watch.Deleted {
				return "", errors.New("the Application was deleted")
			}
		}
		return "stopped waiting", nil
	})
	return app, err
}
