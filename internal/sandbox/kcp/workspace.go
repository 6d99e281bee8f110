package kcp

import (
	"context"
	"fmt"
	"time"

	corev1alpha1 "github.com/kcp-dev/kcp/sdk/apis/core/v1alpha1"
	tenancyv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/tenancy/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kcp-tender/tender/internal/connect"
)

const (
	workspaceTimeout = 3 * time.Minute
	pollInterval     = 100 * time.Millisecond
)

// WorkspaceOptions describe a workspace.
type WorkspaceOptions struct {
	Name string
	// Type is the workspace's type. When nil it is root:universal.
	Type *tenancyv1alpha1.WorkspaceTypeReference
	// Shard names the shard that must hold the workspace. When empty, kcp chooses.
	Shard string
}

// EnsureWorkspace makes a workspace inside the one that parent points at, unless
// it exists, and waits until it can be used. It returns the logical cluster's name.
func EnsureWorkspace(ctx context.Context, parent *rest.Config, opts WorkspaceOptions) (string, error) {
	parentPath, err := connect.Path(parent)
	if err != nil {
		return "", err
	}
	path := parentPath.Join(opts.Name)
	outside, err := connect.Client(parent)
	if err != nil {
		return "", err
	}
	inside, err := connect.Client(connect.In(parent, path))
	if err != nil {
		return "", err
	}

	workspace := opts.object()
	created := false
	// Even the create is retried: for a moment after a start, kcp does not know its own types.
	err = Retry(ctx, workspaceTimeout, func(ctx context.Context) error {
		if !created {
			if err := client.IgnoreAlreadyExists(outside.Create(ctx, opts.object())); err != nil {
				return err
			}
			created = true
		}
		if err := outside.Get(ctx, client.ObjectKeyFromObject(workspace), workspace); err != nil {
			return err
		}
		if workspace.Status.Phase != corev1alpha1.LogicalClusterPhaseReady {
			return fmt.Errorf("its phase is %q, with conditions %v", workspace.Status.Phase, workspace.Status.Conditions)
		}
		return inside.Get(ctx, client.ObjectKey{Name: metav1.NamespaceDefault}, &corev1.Namespace{})
	})
	if err != nil {
		return "", fmt.Errorf("making workspace %s: %w", path, err)
	}
	return workspace.Spec.Cluster, nil
}

func (o WorkspaceOptions) object() *tenancyv1alpha1.Workspace {
	workspace := &tenancyv1alpha1.Workspace{ObjectMeta: metav1.ObjectMeta{Name: o.Name}}
	workspace.Spec.Type = o.Type
	if o.Type == nil {
		workspace.Spec.Type = &tenancyv1alpha1.WorkspaceTypeReference{Name: "universal", Path: "root"}
	}
	if o.Shard != "" {
		workspace.Spec.Location = &tenancyv1alpha1.WorkspaceLocation{
			Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"name": o.Shard}},
		}
	}
	return workspace
}

// GrantWorkspace gives a user every right in the workspace that c acts on, and none elsewhere.
func GrantWorkspace(ctx context.Context, c client.Client, user string) error {
	return client.IgnoreAlreadyExists(c.Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "owner-" + user},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: user}},
	}))
}

// Retry calls try until it succeeds. If the time runs out first, it returns try's last complaint.
func Retry(ctx context.Context, timeout time.Duration, try func(context.Context) error) error {
	var last error
	err := wait.PollUntilContextTimeout(ctx, pollInterval, timeout, true, func(ctx context.Context) (bool, error) {
		err := try(ctx)
		if last == nil || ctx.Err() == nil {
			last = err
		}
		return err == nil, nil
	})
	if err != nil && last != nil {
		return fmt.Errorf("%w (%w)", last, err)
	}
	return err
}
