// Package fleetcluster registers a workspace's children as Fleet Clusters. It acts with the user's own rights.
package fleetcluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1alpha1 "github.com/kcp-dev/kcp/sdk/apis/core/v1alpha1"
	tenancyv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/tenancy/v1alpha1"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/connect"
	"github.com/kcp-tender/tender/internal/deployer"
	"github.com/kcp-tender/tender/internal/poll"
)

const (
	// DefaultNamespace is where Fleet's users keep their Clusters and GitRepos.
	DefaultNamespace = "fleet-default"
	// DefaultGroup is the ClusterGroup that a GitRepo with no targets deploys to.
	DefaultGroup = "default"
	// WorkspaceAnnotation is on the Clusters and Secrets that Register made, and holds the child's name.
	WorkspaceAnnotation = "fleet.cattle.io/workspace"

	atOnce = 8
)

// Options say which children to register, and how.
type Options struct {
	Namespace string
	// Names are the children to register. With none, it is all that Selector matches.
	Names    []string
	Selector labels.Selector
	// Labels are set on each Cluster, over those of its Workspace.
	Labels labels.Set
	// DefaultGroup creates that group, with every Cluster in it, unless it exists.
	DefaultGroup bool
}

// Result is what became of one child.
type Result struct {
	Cluster   string `json:"cluster"`
	Workspace string `json:"workspace"`
	// Action is created, updated, unchanged or failed.
	Action string            `json:"action"`
	Labels map[string]string `json:"labels,omitempty"`
}

// Register gives each chosen child of the workspace a deployer account, and the workspace a Cluster
// and a Secret for it. It can be repeated. One child's failure does not stop the others.
func Register(ctx context.Context, cfg *rest.Config, options Options) ([]Result, error) {
	parent, err := connect.Path(cfg)
	if err != nil {
		return nil, err
	}
	c, err := connect.Client(cfg, fleetv1.AddToScheme)
	if err != nil {
		return nil, err
	}
	switch err := c.List(ctx, &fleetv1.ClusterList{}, client.InNamespace(options.Namespace), client.Limit(1)); {
	case meta.IsNoMatchError(err), apierrors.IsNotFound(err):
		return nil, fmt.Errorf("%s has no Clusters API: run `tender bind PROVIDER:%s` first", parent, fleetv1.GroupName)
	case err != nil:
		return nil, err
	}
	var all tenancyv1alpha1.WorkspaceList
	if err := c.List(ctx, &all); err != nil {
		return nil, fmt.Errorf("listing the children of %s: %w", parent, err)
	}
	children, err := choose(all.Items, options)
	if err != nil {
		return nil, fmt.Errorf("%s %w", parent, err)
	}
	if err := prepare(ctx, c, options); err != nil {
		return nil, err
	}

	results, failures := make([]Result, len(children)), make([]error, len(children))
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i := range children {
		group.Go(func() error {
			path := parent.Join(children[i].Name)
			results[i] = Result{Cluster: children[i].Name, Workspace: path.String(), Action: "failed"}
			if err := register(ctx, c, connect.In(cfg, path), &children[i], options, &results[i]); err != nil {
				failures[i] = fmt.Errorf("%s: %w", path, err)
			}
			return nil
		})
	}
	return results, errors.Join(append(failures, group.Wait())...)
}

func choose(children []tenancyv1alpha1.Workspace, options Options) ([]tenancyv1alpha1.Workspace, error) {
	for _, name := range options.Names {
		if !slices.ContainsFunc(children, func(child tenancyv1alpha1.Workspace) bool {
			return child.Name == name && child.DeletionTimestamp == nil
		}) {
			return nil, fmt.Errorf("has no child workspace %q: see `kubectl get workspaces`", name)
		}
	}
	children = slices.DeleteFunc(children, func(child tenancyv1alpha1.Workspace) bool {
		return child.DeletionTimestamp != nil || len(options.Names) > 0 && !slices.Contains(options.Names, child.Name) ||
			options.Selector != nil && !options.Selector.Matches(labels.Set(child.Labels))
	})
	if len(children) == 0 {
		return nil, errors.New("has no child workspace to register: make one with `kubectl create workspace NAME`, or widen the selector")
	}
	return children, nil
}

func prepare(ctx context.Context, c client.Client, options Options) error {
	objects := []client.Object{&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: options.Namespace}}}
	if options.DefaultGroup {
		objects = append(objects, &fleetv1.ClusterGroup{
			ObjectMeta: metav1.ObjectMeta{Namespace: options.Namespace, Name: DefaultGroup},
			Spec:       fleetv1.ClusterGroupSpec{Selector: &metav1.LabelSelector{}},
		})
	}
	for _, obj := range objects {
		if err := client.IgnoreAlreadyExists(c.Create(ctx, obj)); err != nil {
			return err
		}
	}
	return nil
}

func register(ctx context.Context, c client.Client, inside *rest.Config, child *tenancyv1alpha1.Workspace, options Options, result *Result) error {
	cluster := &fleetv1.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: options.Namespace, Name: child.Name}}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: options.Namespace, Name: child.Name + "-kubeconfig"}}
	// Both names are checked first, so that a refusal leaves no account behind.
	for _, obj := range []client.Object{cluster, secret} {
		err := c.Get(ctx, client.ObjectKeyFromObject(obj), obj)
		if err == nil && obj.GetAnnotations()[WorkspaceAnnotation] != child.Name {
			return fmt.Errorf("the name %s/%s is taken by an object that this command did not make: delete it, or use another --namespace", obj.GetNamespace(), obj.GetName())
		} else if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	if child.Status.Phase != corev1alpha1.LogicalClusterPhaseReady {
		return errors.New("the workspace is not ready: run the command again when it is")
	}
	kubeconfig, err := account(ctx, inside)
	if err != nil {
		return err
	}

	renewed, err := store(ctx, c, secret, child.Name, func() { secret.Data = map[string][]byte{fleetv1.KubeconfigKey: kubeconfig} })
	if err != nil {
		return err
	}
	action, err := store(ctx, c, cluster, child.Name, func() {
		cluster.Labels = labels.Merge(labels.Merge(cluster.Labels, usersLabels(child.Labels)), options.Labels)
		cluster.Spec.KubeConfigSecret, cluster.Spec.KubeConfigSecretNamespace = secret.Name, ""
	})
	if err != nil {
		return err
	}
	if action == controllerutil.OperationResultNone && renewed != action {
		action = controllerutil.OperationResultUpdated
	}
	result.Action, result.Labels = string(action), cluster.Labels
	return nil
}

// account returns a kubeconfig for the workspace's deployer, which it sets up if there is none.
func account(ctx context.Context, inside *rest.Config) ([]byte, error) {
	c, err := connect.Client(inside)
	if err != nil {
		return nil, err
	}
	token, err := deployer.Token(ctx, c)
	if errors.Is(err, deployer.ErrMissing) {
		if token, err = deployer.Ensure(ctx, c); err == nil {
			err = deployer.AwaitRights(ctx, inside, token)
		}
	}
	if err != nil {
		return nil, err
	}
	return deployer.Kubeconfig(inside, token)
}

func store(ctx context.Context, c client.Client, obj client.Object, child string, edit func()) (action controllerutil.OperationResult, err error) {
	err = poll.Retry(retry.DefaultBackoff, apierrors.IsConflict, func() (err error) {
		action, err = controllerutil.CreateOrUpdate(ctx, c, obj, func() error {
			obj.SetAnnotations(labels.Merge(obj.GetAnnotations(), labels.Set{WorkspaceAnnotation: child}))
			edit()
			return nil
		})
		return err
	})
	return action, err
}

// usersLabels leaves out those that kcp keeps on a Workspace.
func usersLabels(all map[string]string) labels.Set {
	own := labels.Set{}
	for key, value := range all {
		if domain, _, qualified := strings.Cut(key, "/"); !qualified || !strings.HasSuffix("."+domain, ".kcp.io") {
			own[key] = value
		}
	}
	return own
}
