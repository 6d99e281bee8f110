package applicationset_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/sandbox/gitserver"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/trading"
)

// It is not parallel, because it counts all the provider's requests.
func TestASettledSetPollsGitButNotKCP(t *testing.T) {
	s := newSpace(t, shared(t).alice)
	s.commit(gitserver.Files{"a/x": ""})
	s.repo.RequireLogin("alice", "hunter2")
	s.secret("login", "repo-creds", nil, map[string]string{"url": s.repo.URL(), "username": "alice", "password": "hunter2"})
	set := s.set("shops", `generators: [{git: {repoURL: $REPO, revision: HEAD, directories: [{path: "*"}], requeueAfterSeconds: 5}}]`+inert(`{name: "{{path}}"}`))
	s.has("a")
	s.reaches(set, upToDate, "")

	// Between the listings of two polls lies all that the first one does.
	requestsAtNextPoll := func() []string {
		listings := s.repo.Requests().Listings
		framework.Eventually(t, "Git is polled", func(context.Context) error {
			if s.repo.Requests().Listings == listings {
				return errors.New("not yet")
			}
			return nil
		})
		return trading.Scrape(t, shared(t).replica, `tender_kcp_requests_total.*verb="(read|write)".*`)
	}
	before := requestsAtNextPoll()
	require.NotEmpty(t, before)
	framework.Eventually(t, "a poll costs kcp nothing", func(context.Context) error {
		previous := before
		if before = requestsAtNextPoll(); !slices.Equal(previous, before) {
			return fmt.Errorf("the requests went from %q to %q", previous, before)
		}
		return nil
	})

	s.commit(gitserver.Files{"b/x": ""})
	t.Parallel()
	s.has("a", "b")
	s.patch(set, `spec: {generators: [{list: {elements: [{path: a}]}}]}`)
	s.has("a")
}

func TestEditsAreRevertedButForPreservedFields(t *testing.T) {
	s := begin(t)
	set := s.set("shops", `
generators: [{list: {elements: [{name: a, values: {tier: edge}}]}}]
preservedFields: {annotations: [owner], labels: [paused]}`+inert(`{name: "{{name}}", labels: {tier: "{{values.tier}}"}}`))
	first := s.has("a")["a"]
	require.Empty(t, first.Finalizers)
	s.patch(first.DeepCopy(), `
metadata: {labels: {tier: core, paused: "yes", stray: x}, annotations: {owner: me, stray: x, notified.notifications.argoproj.io: sent}}
spec: {project: edited, source: {helm: {valuesObject: {gone: back}}}}`)
	app := s.app("a", "the edit is reverted", func(app *argov1.Application) bool { return app.Spec.Project == "absent" })
	require.Equal(t, map[string]string{"tier": "edge", "paused": "yes"}, app.Labels)
	require.Subset(t, app.Annotations, map[string]string{"owner": "me", "notified.notifications.argoproj.io": "sent"})
	require.NotContains(t, app.Annotations, "stray")
	require.JSONEq(t, `{"gone": null, "z": 1, "a": "<"}`, string(app.Spec.Source.Helm.ValuesObject.Raw))

	require.NoError(t, s.client.Delete(t.Context(), app))
	s.app("a", "it is made again", func(app *argov1.Application) bool { return app.UID != first.UID })

	s.patch(set, `spec: {syncPolicy: {applicationsSync: create-only}, generators: [{list: {elements: [{name: b, values: {tier: edge}}]}}]}`)
	set = s.reaches(set, upToDate, "")
	apps := s.has("a", "b")
	s.patch(set, `metadata: {finalizers: [resources-finalizer.argocd.argoproj.io]}`)
	s.app("b", "the provider has seen it", func(app *argov1.Application) bool { return len(app.Status.Conditions) > 0 })
	require.NoError(t, s.client.Delete(t.Context(), set))
	framework.WaitGone(t, s.client, set)
	s.stillHas(apps)
	for _, app := range s.has("a", "b") {
		require.Empty(t, app.OwnerReferences)
	}
}

func TestANameBelongsToOneSet(t *testing.T) {
	s := begin(t)
	s.create("Application", "a", `{project: absent, destination: {}}`)
	byHand := s.has("a")["a"]
	first := s.reaches(s.set("first", `generators: [{list: {elements: [{name: a}, {name: b}]}}]`+inert(`{name: "{{name}}"}`)), upToDate, "")
	apps := s.has("a", "b")
	require.Equal(t, byHand.UID, apps["a"].UID)
	s.app("a", "it is adopted", func(app *argov1.Application) bool { return metav1.IsControlledBy(app, first) })

	second := s.set("second", `generators: [{list: {elements: [{name: b}]}}]`+inert(`{name: "{{name}}"}`))
	second = s.reaches(second, invalid, "b belongs to the ApplicationSet first")

	s.patch(first, `spec: {generators: [{list: {elements: [{name: a}, {name: a}]}}]}`)
	s.reaches(first, invalid, "duplicate name a")
	s.stillHas(apps)

	s.patch(first, `spec: {generators: [{list: {elements: [{name: a}]}}]}`)
	s.reaches(second, upToDate, "")
	s.app("b", "it passes to the second set", func(app *argov1.Application) bool { return metav1.IsControlledBy(app, second) })
}

func TestAnUnreadableSetSaysSoAndKeepsItsApplications(t *testing.T) {
	s := begin(t)
	set := s.reaches(s.set("shops", `generators: [{list: {elements: [{name: a}]}}]`+inert(`{name: "{{name}}"}`)), upToDate, "")
	apps := s.has("a")
	raw := &unstructured.Unstructured{}
	raw.SetGroupVersionKind(argov1.GroupVersion.WithKind("ApplicationSet"))
	raw.SetNamespace(s.name)
	raw.SetName(set.Name)
	require.NoError(t, s.client.Patch(t.Context(), raw, client.RawPatch(types.MergePatchType, s.json(`spec: {generators: [{list: {template: {spec: {project: 7}}}}]}`))))
	framework.WaitFor(t, s.client, raw, "it names the field", func(raw *unstructured.Unstructured) bool {
		return strings.Contains(fmt.Sprint(raw.Object["status"]), "template.spec.project")
	})
	s.stillHas(apps)

	s.patch(set, `spec: {generators: [{list: {elements: [{name: b}]}}]}`)
	s.reaches(set, upToDate, "")
	s.has("b")
}

func TestAProjectNamesWhatHasNoEffect(t *testing.T) {
	s := begin(t)
	s.create("AppProject", "web", `
roles: [{name: ci, jwtTokens: [{iat: 1}]}]
syncWindows: [{kind: deny, schedule: nightly, duration: 8h, applications: ["*"]}]`)
	project := waitFor(s, "web", "it has conditions", func(p *argov1.AppProject) bool { return len(p.Status.Conditions) == 2 })
	require.Equal(t, "InvalidSpecError", project.Status.Conditions[0].Type)
	require.Contains(t, project.Status.Conditions[0].Message, "spec.syncWindows[0] blocks")
	require.Equal(t, "UnsupportedFieldWarning", project.Status.Conditions[1].Type)
	require.Contains(t, project.Status.Conditions[1].Message, "spec.roles (ci); spec.roles[].jwtTokens (ci)")

	s.patch(project, `spec: {roles: null, syncWindows: null}`)
	waitFor(s, "web", "it has no conditions", func(p *argov1.AppProject) bool { return len(p.Status.Conditions) == 0 })
}
