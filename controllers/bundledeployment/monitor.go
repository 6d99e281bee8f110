package bundledeployment

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/delivery/apply"
	"github.com/kcp-tender/tender/internal/delivery/health"
	"github.com/kcp-tender/tender/internal/delivery/target"
	"github.com/kcp-tender/tender/internal/errand"
	"github.com/kcp-tender/tender/internal/fleethub"
	"github.com/kcp-tender/tender/internal/text"
)

// correctionInterval keeps a fight with another controller slow.
const correctionInterval = 2 * time.Second

// monitor reports the health and drift of what is applied, and undoes the drift if asked to. A version that cannot
// be rendered just now, and so is nil, stays as available as its objects are: only edits to them go unseen.
func (p *pass) monitor(ctx context.Context, v *version, trouble error) error {
	live, err := p.follow(ctx, "objects", v.refs(p.d.Status.Resources))
	if err != nil {
		return err
	}
	p.memory.blindSince = time.Time{}
	repairs := inspect(p.d, p.marks, v, live)
	if wait := correctionInterval - time.Since(p.memory.corrected); len(repairs) > 0 && wait > 0 {
		p.again = wait
	} else if len(repairs) > 0 {
		p.memory.corrected = time.Now()
		trouble = p.repair(ctx, repairs, live)
		if live, err = p.follow(ctx, "objects", v.refs(p.d.Status.Resources)); err != nil {
			return err
		}
		inspect(p.d, p.marks, v, live)
	}

	var note string
	if v != nil && len(v.skipped) > 0 {
		note = "skipped: " + strings.Join(v.skipped, ", ")
	}
	conditionsOf(p.d).Set(fleetv1.ConditionDeployed, metav1.ConditionTrue, fleetv1.ReasonSucceeded, note)
	stop, is := errors.AsType[*setback](trouble)
	if is {
		conditionsOf(p.d).False(fleetv1.ConditionMonitored, stop.reason, stop.Error())
		p.again = errand.Backoff
		return nil
	}
	conditionsOf(p.d).True(fleetv1.ConditionMonitored)
	return trouble
}

func (p *pass) repair(ctx context.Context, repairs []apply.Change, live objectMap) error {
	listed := hashesOf(p.d.Status.Resources)
	var grown, missing bool
	for _, change := range repairs {
		missing = missing || change.Live == nil
		// A copy that another bundle had put there becomes this one's.
		if _, known := listed[target.KeyOf(change.Desired)]; !known {
			p.d.Status.Resources, grown = append(p.d.Status.Resources, fleetv1.BundleDeploymentResource{ResourceKey: keyOf(change.Desired)}), true
		}
	}
	if grown {
		if err := p.save(ctx); err != nil {
			return err
		}
	}
	if missing {
		if err := p.prepareNamespace(ctx, live); err != nil {
			return err
		}
	}
	return p.write(ctx, repairs)
}

// inspect puts in the status how the applied objects are, and returns the writes that the options ask for.
func inspect(d *fleetv1.BundleDeployment, m marks, v *version, live objectMap) (repairs []apply.Change) {
	options, status := &d.Spec.Options, &d.Status
	correct := ptr.Deref(options.CorrectDrift, fleetv1.CorrectDrift{})
	desired := objectMap{}
	if v != nil {
		for _, obj := range v.objects {
			if key := target.KeyOf(obj); live[key] == nil && obj.GetAnnotations()[copyAnnotation] != "" {
				// Bundles share a copy, so one that went with another bundle always comes back.
				repairs = append(repairs, apply.Change{Desired: obj})
			} else {
				desired[key] = obj
			}
		}
	}
	known, patches := status.ModifiedStatus, newPatches(options.Diff)
	forgetLiveState(status)
	for _, resource := range status.Resources {
		key := refOf(resource.ResourceKey).Key
		if m.areOn(live[key]) {
			if readiness := health.Ready(live[key], ptr.Deref(options.IgnoreOptions, fleetv1.IgnoreOptions{}).Conditions); !readiness.Ready {
				status.NonReadyStatus = append(status.NonReadyStatus, fleetv1.NonReadyStatus{
					ResourceKey: resource.ResourceKey,
					Summary:     fleetv1.HealthSummary{Error: readiness.Failed, Transitioning: !readiness.Failed, Message: []string{readiness.Message}},
				})
			}
		}
		hidden, isIgnored := patches.hide(resource.ResourceKey)
		if isIgnored {
			continue
		}
		drift := driftOf(resource, m, desired[key], live[key], hidden)
		if at := slices.IndexFunc(known, func(k fleetv1.ModifiedStatus) bool { return k.ResourceKey == resource.ResourceKey && !k.Missing }); v == nil && drift == nil && at >= 0 {
			drift = &known[at]
		}
		if drift == nil {
			continue
		}
		status.ModifiedStatus = append(status.ModifiedStatus, *drift)
		if correct.Enabled && desired[key] != nil && (live[key] == nil || owner(live[key]) == "" || owner(live[key]) == m.id) {
			repairs = append(repairs, apply.Change{
				Desired: desired[key], Live: live[key], Options: apply.Options{Replace: correct.Force, Force: correct.Force, Keep: hidden},
			})
		}
	}
	status.Ready, status.NonModified = len(status.NonReadyStatus) == 0, len(status.ModifiedStatus) == 0
	status.IncompleteState = max(len(status.NonReadyStatus), len(status.ModifiedStatus)) > fleethub.ListLimit
	status.NonReadyStatus = status.NonReadyStatus[:min(len(status.NonReadyStatus), fleethub.ListLimit)]
	status.ModifiedStatus = status.ModifiedStatus[:min(len(status.ModifiedStatus), fleethub.ListLimit)]
	if d.Spec.Paused {
		return nil
	}
	return repairs
}

// driftOf returns how an object differs from what was applied, or nil. One that renders
// otherwise each time, such as a random password, can only be missing.
func driftOf(resource fleetv1.BundleDeploymentResource, m marks, desired, live object, hidden *apply.Ignorer) *fleetv1.ModifiedStatus {
	if !m.areOn(live) {
		return &fleetv1.ModifiedStatus{ResourceKey: resource.ResourceKey, Missing: true, Exist: live != nil}
	}
	if desired == nil || hashOf(desired) != resource.Hash {
		return nil
	}
	difference, err := apply.Compare(desired, live, apply.CompareOptions{Manager: fieldManager, Ignore: hidden})
	switch {
	case err != nil:
		return &fleetv1.ModifiedStatus{ResourceKey: resource.ResourceKey}
	case difference.Modified:
		return &fleetv1.ModifiedStatus{ResourceKey: resource.ResourceKey, Patch: text.Message(difference.MergePatch())}
	}
	return nil
}

// patches are diff.comparePatches, ready to be tried on many objects.
type patches []patch

type patch struct {
	fleetv1.ComparePatch
	// names is nil if Name is no regular expression.
	names *regexp.Regexp
}

func newPatches(diff *fleetv1.DiffOptions) (all patches) {
	for _, written := range ptr.Deref(diff, fleetv1.DiffOptions{}).ComparePatches {
		names, _ := regexp.Compile(written.Name)
		all = append(all, patch{written, names})
	}
	return all
}

// hide returns the fields of an object that are not compared, or says that none of it is.
// Setting a field on both sides comes to the same as removing it, and a test changes neither.
func (all patches) hide(key fleetv1.ResourceKey) (_ *apply.Ignorer, whole bool) {
	fits := func(written, actual string) bool { return written == "" || written == actual }
	var pointers []string
	for _, p := range all {
		if !fits(p.APIVersion, key.APIVersion) || !fits(p.Kind, key.Kind) || !fits(p.Namespace, key.Namespace) ||
			!fits(p.Name, key.Name) && (p.names == nil || !p.names.MatchString(key.Name)) {
			continue
		}
		pointers = append(pointers, p.JSONPointers...)
		for _, operation := range p.Operations {
			if operation.Op == fleetv1.IgnoreOp {
				return nil, true
			} else if operation.Op != "test" {
				pointers = append(pointers, operation.Path)
			}
		}
	}
	if len(pointers) == 0 {
		return nil, false
	}
	// A Bundle with a malformed pointer is never rolled out, and one put here by hand hides nothing.
	hidden, _ := apply.NewIgnorer([]apply.IgnoreRule{{Group: "*", Kind: "*", JSONPointers: pointers}})
	return hidden, false
}
