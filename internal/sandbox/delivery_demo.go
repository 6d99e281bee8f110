package sandbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/connect"
	"github.com/kcp-tender/tender/internal/sandbox/kcp"
)

// demoName names the demo's Application, and so the ConfigMap that its chart makes.
var demoName = metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "demo-greeter"}

// gitDemo takes an Application through its life. What it says, it has read from kcp.
type gitDemo struct {
	*narrator
	client client.Client
	tenant string
}

func (*gitPeer) demo(ctx context.Context, s *sandbox) error {
	tenant := s.tenants[0]
	c, err := connect.Client(tenant.config, argov1.AddToScheme)
	if err != nil {
		return err
	}
	fmt.Fprintf(s.Out, "\nFrom Git: %s has an Application deploy a Helm chart into her workspace, and keep it as Git says.\n", tenant.name)
	d := &gitDemo{&narrator{out: s.Out, began: time.Now()}, c, tenant.name}
	// An earlier demo may have been cut short.
	for _, step := range []func(context.Context) error{d.remove, d.deploy, d.heal, d.remove} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	d.say(d.tenant, "deletes the Application, and its ConfigMap goes with it")
	return nil
}

func (d *gitDemo) deploy(ctx context.Context) error {
	app := &argov1.Application{ObjectMeta: demoName, Spec: argov1.ApplicationSpec{
		Project:     argov1.DefaultAppProjectName,
		Source:      &argov1.ApplicationSource{RepoURL: "http://" + gitHost + "/argo.git", Path: "greeter"},
		Destination: argov1.ApplicationDestination{Server: argov1.KubernetesInternalAPIServerAddr, Namespace: demoName.Namespace},
		SyncPolicy:  &argov1.SyncPolicy{Automated: &argov1.SyncPolicyAutomated{SelfHeal: true}},
	}}
	app.Finalizers = []string{argov1.ResourcesFinalizerName}
	if err := d.client.Create(ctx, app); err != nil {
		return err
	}
	err := kcp.Retry(ctx, sceneTimeout, func(ctx context.Context) error {
		if err := d.client.Get(ctx, client.ObjectKeyFromObject(app), app); err != nil || app.Status.Sync.Status == argov1.SyncStatusCodeSynced {
			return err
		}
		return fmt.Errorf("the Application %s is not Synced; its conditions are %v", app.Name, app.Status.Conditions)
	})
	if err == nil {
		d.say(d.tenant, fmt.Sprintf("Application %s is %s at %.7s, and %s", app.Name, app.Status.Sync.Status, app.Status.Sync.Revision, app.Status.Health.Status))
	}
	return err
}

func (d *gitDemo) heal(ctx context.Context) error {
	const edited = "Go away"
	greeting := &corev1.ConfigMap{ObjectMeta: demoName}
	if err := d.client.Patch(ctx, greeting, client.RawPatch(types.MergePatchType, []byte(`{"data": {"greeting": "`+edited+`"}}`))); err != nil {
		return err
	}
	d.say(d.tenant, fmt.Sprintf("changes the greeting in its ConfigMap to %q by hand", edited))
	err := kcp.Retry(ctx, sceneTimeout, func(ctx context.Context) error {
		if err := d.client.Get(ctx, client.ObjectKeyFromObject(greeting), greeting); err != nil || greeting.Data["greeting"] != edited {
			return err
		}
		return errors.New("the edit to ConfigMap " + greeting.Name + " was not undone")
	})
	if err == nil {
		d.say(d.tenant, fmt.Sprintf("the greeting is %q again", greeting.Data["greeting"]))
	}
	return err
}

func (d *gitDemo) remove(ctx context.Context) error {
	app := &argov1.Application{ObjectMeta: demoName}
	if err := d.client.Delete(ctx, app); err != nil {
		return client.IgnoreNotFound(err)
	}
	return kcp.Retry(ctx, sceneTimeout, func(ctx context.Context) error {
		for _, obj := range []client.Object{app, &corev1.ConfigMap{ObjectMeta: demoName}} {
			if err := d.client.Get(ctx, client.ObjectKeyFromObject(obj), obj); !apierrors.IsNotFound(err) {
				return errors.Join(errors.New(obj.GetName()+" is not deleted"), err)
			}
		}
		return nil
	})
}
