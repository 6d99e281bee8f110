package tracking

import (
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

var shop = Owner{Workspace: "alice", Namespace: "argocd", Name: "shop"}

func object(t *testing.T, kind, metadata string) *unstructured.Unstructured {
	t.Helper()
	obj := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte("{apiVersion: v1, kind: "+kind+", metadata: {name: web, "+metadata+"}}"), obj))
	return obj
}

func TestOwns(t *testing.T) {
	const labelled = "namespace: prod, labels: {" + Label + ": shop}, "
	id := func(value string) string {
		return "namespace: prod, annotations: {" + Annotation + ": '" + value + "'}"
	}
	for name, c := range map[string]struct {
		kind, metadata string
		owned          bool
	}{
		"unmarked":                     {"ConfigMap", "namespace: prod", false},
		"by Argo CD v3":                {"ConfigMap", id("shop:/ConfigMap:prod/web"), true},
		"with its namespace":           {"ConfigMap", id("argocd_shop:/ConfigMap:prod/web"), true},
		"cluster-scoped by Argo CD v3": {"Namespace", "annotations: {" + Annotation + ": 'shop:/Namespace:prod/web'}", true},
		"another's":                    {"ConfigMap", id("blog:/ConfigMap:prod/web"), false},
		"copied from another name":     {"ConfigMap", id("shop:/ConfigMap:prod/other"), false},
		"copied from another kind":     {"Secret", id("shop:/ConfigMap:prod/web"), false},
		"copied to another namespace":  {"ConfigMap", id("shop:/ConfigMap:test/web"), false},
		"nonsense":                     {"ConfigMap", id("shop"), false},
		"by Argo CD v2":                {"ConfigMap", labelled, true},
		"the annotation beats a label": {"ConfigMap", "labels: {" + Label + ": shop}, " + id("blog:/ConfigMap:prod/web"), false},
		"a controller's child":         {"Pod", labelled + "ownerReferences: [{kind: ReplicaSet, name: web}]", false},
		"a Helm release":               {"ConfigMap", labelled + "annotations: {meta.helm.sh/release-name: shop}", false},
		"a StatefulSet's claim":        {"PersistentVolumeClaim", labelled, false},
		"a claim by Argo CD v2":        {"PersistentVolumeClaim", labelled + "managedFields: [{manager: argocd-controller}]", true},
	} {
		require.Equal(t, c.owned, shop.Owns(object(t, c.kind, c.metadata)), name)
	}
}

func TestNamesakesDoNotShare(t *testing.T) {
	obj := object(t, "ConfigMap", "namespace: prod")
	shop.Mark(obj)
	require.Equal(t, "shop:/ConfigMap:prod/web", obj.GetAnnotations()[Annotation])
	require.True(t, shop.Owns(obj))
	require.Empty(t, shop.Rival(obj, obj))
	for _, namesake := range []Owner{{Workspace: "bob", Namespace: "argocd", Name: "shop"}, {Workspace: "alice", Namespace: "team", Name: "shop"}} {
		require.False(t, namesake.Owns(obj))
		require.Equal(t, "shop (of alice/argocd)", namesake.Rival(obj, obj))
	}

	guest := Owner{Workspace: "alice", Namespace: "team", Name: "shop", Guest: true}
	require.False(t, guest.Owns(object(t, "ConfigMap", "labels: {"+Label+": shop}")))
	require.True(t, guest.Owns(object(t, "ConfigMap", "labels: {"+Label+": team_shop}")))
}

func TestAChartsOwnLabelNamesNoRival(t *testing.T) {
	labelled := object(t, "ConfigMap", "labels: {"+Label+": release}")
	require.Empty(t, shop.Rival(labelled, labelled))
	require.Equal(t, "release", shop.Rival(object(t, "ConfigMap", ""), labelled))
}
