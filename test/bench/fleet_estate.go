package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/connect"
	"github.com/kcp-tender/tender/internal/sandbox/gitserver"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/deploying"
)

const (
	// fleetRings is the number of distinct sets of options.
	fleetRings     = 3
	fleetNamespace = "fleet-bench"
)

// setUp registers n new workspaces as a tenant's Clusters. Those of the pool would serve
// different APIs, which a chart can see, and so would not share their renders.
func (f *fleetBench) setUp(ctx context.Context, b *bench, n int) error {
	tenants, err := b.tenants(ctx, fleetv1.GroupName, 1)
	if err != nil {
		return err
	}
	if f.home, err = connect.Client(tenants[0].Config, fleetv1.AddToScheme); err != nil {
		return err
	}
	f.targets = make([]client.Client, n)
	return each(ctx, "workspaces registered as Clusters", n, parallel, func(ctx context.Context, i int) error {
		ws, err := newWorkspace(ctx)
		if err != nil {
			return err
		}
		return persist(ctx, func() error { return f.register(ctx, ws, i) })
	})
}

func (f *fleetBench) register(ctx context.Context, ws *framework.Workspace, i int) error {
	account, err := deploying.CreateAccount(ctx, ws)
	if err != nil {
		return err
	}
	// The bare writes use the same credentials as Tender's.
	config, err := clientcmd.RESTConfigFromKubeConfig(account.Kubeconfig)
	if err != nil {
		return err
	}
	config.QPS = -1
	if f.targets[i], err = connect.Client(config); err != nil {
		return err
	}
	cluster := &fleetv1.Cluster{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: strconv.Itoa(i), Labels: map[string]string{"ring": strconv.Itoa(i % fleetRings)}},
		Spec:       fleetv1.ClusterSpec{KubeConfigSecret: fmt.Sprint("kubeconfig-", i)},
	}
	return errors.Join(
		client.IgnoreAlreadyExists(f.home.Create(ctx, account.KubeconfigSecret(cluster.Namespace, cluster.Spec.KubeConfigSecret))),
		client.IgnoreAlreadyExists(f.home.Create(ctx, cluster)))
}

func (f *fleetBench) gitRepo() *fleetv1.GitRepo {
	return &fleetv1.GitRepo{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "bench"},
		Spec: fleetv1.GitRepoSpec{
			Repo: f.git.URL(), PollingInterval: "1h",
			Targets: []fleetv1.GitTarget{{ClusterCriteria: fleetv1.ClusterCriteria{ClusterSelector: &metav1.LabelSelector{}}}},
		},
	}
}

func (f *fleetBench) files(version string) gitserver.Files {
	return gitserver.Files{
		"fleet.yaml":  fmt.Sprintf("{defaultNamespace: %s, helm: {values: {ring: global.fleet.clusterLabels.ring}}}", fleetNamespace),
		"Chart.yaml":  "{apiVersion: v2, name: bench, version: 1.0.0}",
		"values.yaml": fmt.Sprintf("{version: %s, objects: %d}", version, f.objects),
		"templates/objects.yaml": `{{ range until (int .Values.objects) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: object-{{ . }}
data:
  version: {{ $.Values.version }}
  ring: {{ $.Values.ring | quote }}
{{ end }}`,
	}
}

// verify reads every object back, and waits until Tender has said all that it will about the commit.
func (f *fleetBench) verify(ctx context.Context, version string) error {
	err := each(ctx, "", len(f.targets), parallel, func(ctx context.Context, i int) error {
		var list corev1.ConfigMapList
		if err := f.targets[i].List(ctx, &list, client.InNamespace(fleetNamespace)); err != nil {
			return err
		}
		right := 0
		for _, object := range list.Items {
			if object.Data["version"] == version && object.Data["ring"] == strconv.Itoa(i%fleetRings) {
				right++
			}
		}
		if right != f.objects {
			return fmt.Errorf("workspace %d is reported ready, but has %d of the %d objects of %s", i, right, f.objects, version)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := await(ctx, 100*time.Millisecond, func() error {
		repo := f.gitRepo()
		if err := f.home.Get(ctx, client.ObjectKeyFromObject(repo), repo); err != nil || meta.IsStatusConditionTrue(repo.Status.Conditions, fleetv1.ConditionReady) {
			return err
		}
		return fmt.Errorf("the GitRepo has the conditions %v", repo.Status.Conditions)
	}); err != nil {
		return err
	}
	// The Clusters' summaries follow a moment later.
	return pause(ctx, 5*time.Second)
}

// writeBare times what a rollout cannot do without: applying the objects and, with
// records, one write of each BundleDeployment's spec before and one of its status after.
func (f *fleetBench) writeBare(ctx context.Context, version string, records bool) (time.Duration, error) {
	var deployments fleetv1.BundleDeploymentList
	if err := f.home.List(ctx, &deployments); err != nil {
		return 0, err
	}
	if len(deployments.Items) != len(f.targets) {
		return 0, fmt.Errorf("there are %d BundleDeployments for %d workspaces", len(deployments.Items), len(f.targets))
	}
	start := time.Now()
	err := each(ctx, "", len(f.targets), parallel, func(ctx context.Context, i int) error {
		d := &deployments.Items[i]
		if d.Spec.DeploymentID = version; records {
			if err := f.home.Update(ctx, d); err != nil {
				return err
			}
		}
		for n := range f.objects {
			object := corev1apply.ConfigMap(fmt.Sprint("object-", n), fleetNamespace).
				WithData(map[string]string{"version": version, "ring": strconv.Itoa(i % fleetRings)})
			if err := f.targets[i].Apply(ctx, object, client.FieldOwner("bare"), client.ForceOwnership); err != nil {
				return err
			}
		}
		if d.Status.AppliedDeploymentID = version; records {
			return f.home.Status().Update(ctx, d)
		}
		return nil
	})
	return time.Since(start), err
}
