// Package prune removes images from a container runtime, through the CRI.
//
// A runtime removes whatever it is asked to, even the image of a running
// container, so every protection is here. When one of them cannot be worked
// out, nothing is removed.
package prune

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	api "github.com/kcp-tender/tender/apis/eraser/v1"
	"github.com/kcp-tender/tender/internal/text"
)

const (
	// containersFreshFor is how long a listing of containers is trusted. A long run asks again, since containers start meanwhile.
	containersFreshFor = 2 * time.Second
	fieldLimit         = 256
)

// A Host is one container runtime.
type Host struct {
	// Socket is the path of its CRI socket.
	Socket string
	// SandboxImages are protected beside the sandbox image that the runtime itself names.
	SandboxImages []string
	// Now is time.Now if nil.
	Now func() time.Time
}

// Run carries out an order until ctx ends. Whatever happens is in the report.
func (h Host) Run(ctx context.Context, order *api.Order, exclusions Exclusions) api.Report {
	r := run{now: h.Now, exclusions: exclusions, report: api.Report{RunID: order.RunID, DryRun: order.DryRun}}
	if r.now == nil {
		r.now = time.Now
	}
	err := r.sweep(ctx, h, order.Images)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return r.finish(err)
}

// Refuse returns the report of an order that was not begun.
func Refuse(order *api.Order, cause error) api.Report {
	return (&run{report: api.Report{RunID: order.RunID, DryRun: order.DryRun}}).finish(cause)
}

type run struct {
	now           func() time.Time
	exclusions    Exclusions
	sandbox, used guards
	report        api.Report
}

func (r *run) sweep(ctx context.Context, h Host, entries []string) error {
	runtime, err := connect(ctx, h.Socket)
	if err != nil {
		return err
	}
	defer runtime.Close()
	images, err := runtime.images(ctx)
	if err != nil {
		return err
	}
	if r.sandbox, err = runtime.sandboxImages(ctx, h.SandboxImages); err != nil {
		return err
	}
	if r.used, err = runtime.inUse(ctx, images); err != nil {
		return err
	}
	listedAt := r.now()

	var matched []image
	matched, r.report.Unmatched = match(entries, images)
	for _, i := range matched {
		if r.now().Sub(listedAt) > containersFreshFor {
			if r.used, err = runtime.inUse(ctx, images); err != nil {
				return err
			}
			listedAt = r.now()
		}
		reason, detail := r.protects(i)
		if reason == "" && !r.report.DryRun {
			if err := runtime.remove(ctx, i); err != nil {
				reason, detail = api.KeptRemovalFailed, err.Error()
			}
		}
		r.note(i, reason, detail)
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return nil
}

// match returns the images that entries name, largest first, and the entries that name none.
func match(entries []string, images []image) (matched []image, unmatched []string) {
	found := map[string]bool{}
	for _, entry := range entries {
		found[parseName(entry).key()] = false
	}
	_, everything := found[api.Everything]
	for _, i := range images {
		wanted := everything
		for _, key := range i.keys() {
			if _, listed := found[key]; listed {
				found[key], wanted = true, true
			}
		}
		if wanted {
			matched = append(matched, i)
		}
	}
	slices.SortFunc(matched, func(a, b image) int { return cmp.Or(cmp.Compare(b.bytes, a.bytes), cmp.Compare(a.id, b.id)) })
	for _, entry := range entries {
		if key := parseName(entry).key(); !found[key] && key != api.Everything {
			unmatched = append(unmatched, text.Clean(entry, fieldLimit))
		}
	}
	return matched, unmatched
}

// protects returns why an image must stay, or "".
func (r *run) protects(i image) (_ api.KeepReason, detail string) {
	if container, is := r.used.of(i); is {
		return api.KeptInUse, container
	}
	if why, is := r.sandbox.of(i); is {
		return api.KeptSandbox, why
	}
	if i.pinned {
		return api.KeptPinned, ""
	}
	if item, is := r.exclusions.of(i); is {
		return api.KeptExcluded, item
	}
	return "", ""
}

func (r *run) note(i image, reason api.KeepReason, detail string) {
	shown := api.Image{ID: text.Clean(i.id, fieldLimit), Bytes: i.bytes}
	if len(i.names) > 0 {
		shown.Name = text.Clean(i.names[0].text, fieldLimit)
	}
	if reason == "" {
		r.report.Removed, r.report.BytesFreed = append(r.report.Removed, shown), r.report.BytesFreed+i.bytes
		return
	}
	r.report.Kept = append(r.report.Kept, api.KeptImage{Image: shown, Reason: reason, Detail: text.Clean(detail, fieldLimit)})
}

func (r *run) finish(err error) api.Report {
	report := r.report
	var failed, spared []api.KeptImage
	for _, kept := range report.Kept {
		if kept.Reason == api.KeptRemovalFailed {
			failed = append(failed, kept)
		} else {
			spared = append(spared, kept)
		}
	}
	report.Outcome = api.Failed
	switch {
	case err != nil && len(report.Removed)+len(failed) == 0:
		report.Message = "nothing was removed: " + err.Error()
	case err != nil:
		report.Message = "stopped part of the way: " + err.Error()
	case len(failed) > 0:
		report.Message = fmt.Sprintf("the runtime did not remove %d of the images, such as %s: %s", len(failed), cmp.Or(failed[0].Name, failed[0].ID), failed[0].Detail)
	default:
		report.Outcome = api.Succeeded
	}
	report.Message = text.Message(report.Message)
	report.RemovedCount, report.KeptCount = int32(len(report.Removed)), int32(len(report.Kept))
	report.Removed, report.Kept, report.Unmatched = first(report.Removed), first(slices.Concat(failed, spared)), first(report.Unmatched)
	return report
}

func first[T any](list []T) []T { return list[:min(len(list), api.MaxListed)] }
