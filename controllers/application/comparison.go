package application

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime/schema"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/argo/compare"
	"github.com/kcp-tender/tender/internal/argo/directive"
	"github.com/kcp-tender/tender/internal/argo/manifests"
	"github.com/kcp-tender/tender/internal/argo/operation"
	"github.com/kcp-tender/tender/internal/delivery/apply"
	"github.com/kcp-tender/tender/internal/delivery/target"
)

func wantsRefresh(app *argov1.Application) bool {
	_, asked := app.Annotations[argov1.AnnotationKeyRefresh]
	return asked
}

func comparedTo(spec *argov1.ApplicationSpec) argov1.ComparedTo {
	to := argov1.ComparedTo{Destination: spec.Destination, IgnoreDifferences: spec.IgnoreDifferences}
	to.Source, to.Sources, _, _ = operation.Latest(spec).Fields()
	return to
}

// isCompared reports whether the status is about the spec as it is now.
func isCompared(app *argov1.Application) bool {
	return app.Status.Sync.Status != "" && equality.Semantic.DeepEqual(app.Status.Sync.ComparedTo, comparedTo(&app.Spec))
}

// wantsNews reports whether the sources' servers are to be asked now, and not at the next poll.
func wantsNews(app *argov1.Application, now time.Time) bool {
	if wantsRefresh(app) || !isCompared(app) {
		return true
	}
	if !operation.InProgress(app) {
		return app.Operation != nil
	}
	retryAt := operation.RetryAt(app.Status.OperationState)
	return !retryAt.IsZero() && !retryAt.After(now)
}

// compare brings the status up to date with the sources and the destination. What is the tenant's to mend becomes a condition.
func (p *pass) compare(ctx context.Context) error {
	now, status := time.Now(), &p.app.Status
	if wantsNews(p.app, now) {
		p.since = now
	}
	hard := p.app.Annotations[argov1.AnnotationKeyRefresh] == string(argov1.RefreshTypeHard)
	delete(p.app.Annotations, argov1.AnnotationKeyRefresh)
	p.moved = p.moved || status.Sync.Status != "" && status.Sync.ComparedTo.Destination != p.app.Spec.Destination
	status.Sync = argov1.SyncStatus{ComparedTo: comparedTo(&p.app.Spec)}
	p.conditions = conditions{}
	p.wake(lastPoll(p.req.Cluster, p.poll, now).Add(p.poll + settleTime))

	site, err := p.open(ctx)
	if err == nil {
		err = site.Validate(ctx)
	}
	if err != nil {
		p.invalid = err
		p.unfollow(p.req)
		p.conditions.set(argov1.ApplicationConditionInvalidSpecError, err.Error())
		p.report(compare.Unknown(status, nil))
		return passing(ctx, err)
	}
	p.site = site
	if hard {
		p.searchEverywhere(ctx)
	}
	if p.desired, err = site.Load(ctx, operation.Latest(&p.app.Spec), p.freshness(hard)); err != nil {
		return p.cannotCompare(ctx, err)
	}
	p.since = time.Time{}
	p.reportSources()
	return p.observe(ctx)
}

func (p *pass) freshness(hard bool) manifests.Freshness {
	since := lastPoll(p.req.Cluster, p.poll, time.Now())
	if p.since.After(since) {
		since = p.since
	}
	return manifests.Freshness{Since: since, Hard: hard}
}

// searchEverywhere looks for tracked objects among all kinds, as after a move from Argo CD, whose status is left behind.
func (p *pass) searchEverywhere(ctx context.Context) {
	p.site.Target.Rediscover()
	// If the destination fails, so does the comparison that follows.
	stubs, _ := p.site.Target.Search(ctx, target.Query{Namespaces: p.site.Cluster.Namespaces})
	for _, stub := range stubs {
		if p.site.Owner.MayOwn(&stub.Meta) {
			p.rememberKind(stub.GroupKind())
		}
	}
}

func (p *pass) rememberKind(kind schema.GroupKind) {
	if !slices.Contains(p.kinds, kind) {
		p.kinds = append(p.kinds, kind)
	}
}

func (p *pass) interest(resources []compare.Resource) target.Interest {
	return p.site.Interest(resources, append(compare.RememberedKinds(&p.stored.Status), p.kinds...))
}

// observe compares the desired objects with the destination as it is now.
func (p *pass) observe(ctx context.Context) error {
	interest := p.interest(p.desired.Resources)
	namespace := p.site.Namespace(p.desired, p.site.Options())
	managesNamespace := namespace != nil && p.site.ManagedMetadata() != nil && p.site.Permits(target.KeyOf(namespace)) == nil
	if managesNamespace {
		interest.Objects = append(interest.Objects, target.RefOf(namespace))
	}
	if p.site.Project.WarnsOfOrphans() {
		interest.Survey = p.app.Spec.Destination.Namespace
	}
	live, err := p.follow(ctx, p.req, p.site.Target, followerOf(p.req), interest)
	if err == nil {
		p.resources, err = p.site.Rules().Match(p.desired.Resources, live.Objects)
	}
	var unmanaged apply.Difference
	if err == nil && managesNamespace {
		unmanaged, err = apply.Compare(namespace, live.Objects[target.KeyOf(namespace)], apply.CompareOptions{Manager: p.site.NamespaceManager()})
	}
	if err != nil {
		return p.cannotCompare(ctx, err)
	}

	report := compare.Summarize(p.resources)
	if unmanaged.Modified {
		report.Sync = argov1.SyncStatusCodeOutOfSync
	}
	p.report(report)
	p.compared, p.failures = true, 0
	p.moved = p.moved && report.Sync != argov1.SyncStatusCodeSynced
	p.drift = compare.DriftOf(p.resources, p.site.Options())
	p.drift.Version, p.drift.Namespace = p.desired.Version, unmanaged.Modified
	p.conditions.set(argov1.ApplicationConditionComparisonError, "")
	p.conditions.list(argov1.ApplicationConditionSharedResourceWarning, "", report.Shared)
	if interest.Survey != "" {
		orphans := p.site.Orphans(live.Surveyed, p.resources, p.apps.List(p.req.Cluster))
		p.conditions.list(argov1.ApplicationConditionOrphanedResourceWarning, orphansLead(len(orphans)), orphans)
	}
	return nil
}

// cannotCompare keeps the resources of the last comparison, and their health if the destination still answers.
func (p *pass) cannotCompare(ctx context.Context, cause error) error {
	if err := passing(ctx, cause); err != nil {
		return err
	}
	p.compared = false
	p.failures++
	p.wake(time.Now().Add(backoff(p.failures, p.poll)))
	p.conditions.set(argov1.ApplicationConditionComparisonError, cause.Error())
	var remembered []compare.Resource
	if p.desired == nil {
		remembered = p.site.Rules().Remembered(p.app.Status.Resources)
		live, err := p.follow(ctx, p.req, p.site.Target, followerOf(p.req), p.interest(remembered))
		for i, r := range remembered {
			if r.Forbidden == nil {
				remembered[i].Live = live.Objects[r.Key]
			}
		}
		if err != nil {
			remembered = nil
		}
	}
	p.report(compare.Unknown(&p.app.Status, remembered))
	return ctx.Err()
}

func (p *pass) report(report compare.Report) {
	status := &p.app.Status
	status.Sync.Status, status.Health = report.Sync, argov1.HealthStatus{Status: report.Health}
	status.Resources, status.Summary = report.Resources, report.Summary
}

func (p *pass) reportSources() {
	status, d := &p.app.Status, p.desired
	_, _, status.Sync.Revision, status.Sync.Revisions = d.Version.Fields()
	if status.SourceType, status.SourceTypes = "", d.Types; !d.Version.Several {
		status.SourceType, status.SourceTypes = d.Types[0], nil
	}
	p.conditions.list(argov1.ApplicationConditionRepeatedResourceWarning, "The last copy counts of what the sources hold more than once: ", d.Repeated)
	p.conditions.list(argov1.ApplicationConditionExcludedResourceWarning, "Not deployed: ", d.Excluded)
	p.conditions.list(argov1.ApplicationConditionUnsupportedFieldWarning, "Not acted on as written: ", append(p.unsupportedPolicy(), d.Unsupported...))
	p.holdForDeleteHooks()
}

func (p *pass) unsupportedPolicy() (fields []string) {
	for _, option := range p.site.Options().Unsupported() {
		fields = append(fields, "the sync option "+option)
	}
	if p.site.ManagedMetadata() != nil && !p.site.Options().On(directive.CreateNamespace) {
		fields = append(fields, "spec.syncPolicy.managedNamespaceMetadata, without the sync option CreateNamespace=true")
	}
	return fields
}
