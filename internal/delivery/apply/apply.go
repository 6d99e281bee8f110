package apply

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/utils/ptr"

	"github.com/kcp-tender/tender/internal/delivery/target"
)

// Options say how an object is written.
type Options struct {
	// Manager is the field manager. It takes over the fields that it conflicts on.
	Manager string
	// Replace writes the whole object, and so drops what others added to it.
	Replace bool
	// Force deletes and creates the object if it is valid, but the server will not change it to that.
	Force  bool
	DryRun bool
	// SkipValidation lets the server drop fields that it does not know.
	SkipValidation bool
	// Keep names fields that keep their live values.
	Keep *Ignorer
}

// A Change is one object to write.
type Change struct {
	// Live is nil if the object is not known to exist. Neither object is changed.
	Desired, Live *unstructured.Unstructured
	Options
}

// An Action is what a write did, in kubectl's words.
type Action string

// The actions.
const (
	Created    Action = "created"
	Configured Action = "configured"
	Unchanged  Action = "unchanged"
	Replaced   Action = "replaced"
)

// An Outcome is the result of a Change. Err never holds a Secret's values.
type Outcome struct {
	// Object is the server's answer.
	Object *unstructured.Unstructured
	Action Action
	Err    error
}

// One writes an object, normally with a single server-side apply. One that has only a generateName is created.
func One(ctx context.Context, t *target.Target, change Change) Outcome {
	w, err := newWrite(ctx, t, change)
	if err != nil {
		return Outcome{Err: err}
	}
	written, err := w.send(ctx)
	action := actionOf(change, written)
	if apierrors.IsInvalid(err) && change.Force {
		written, err = w.recreate(ctx, err)
		action = Replaced
	}
	if err != nil {
		// The kind may have gone, or come back with another scope.
		if apierrors.IsNotFound(err) && !strings.HasPrefix(err.Error(), "namespaces ") {
			t.Rediscover()
		}
		return Outcome{Err: discreet(err, w.obj)}
	}
	if !change.DryRun {
		t.Wrote(written)
	}
	return Outcome{Object: written, Action: action}
}

func actionOf(change Change, written *unstructured.Unstructured) Action {
	switch {
	case written == nil:
		return ""
	case change.Live == nil || written.GetUID() != change.Live.GetUID():
		return Created
	case change.Replace:
		return Replaced
	// The resource version does not tell: a dry run never moves it, and kcp may when nothing changed.
	case reflect.DeepEqual(contentOf(written), contentOf(change.Live)):
		return Unchanged
	}
	return Configured
}

func contentOf(obj *unstructured.Unstructured) map[string]any {
	obj = obj.DeepCopy()
	dropUncompared(obj)
	return obj.Object
}

type write struct {
	Change
	target *target.Target
	client dynamic.ResourceInterface
	// obj is what is sent.
	obj        *unstructured.Unstructured
	dryRun     []string
	validation string
}

func newWrite(ctx context.Context, t *target.Target, change Change) (*write, error) {
	obj, err := toSend(change)
	if err != nil {
		return nil, err
	}
	w := &write{Change: change, target: t, obj: obj, dryRun: dryRunOf(change.DryRun), validation: metav1.FieldValidationStrict}
	if change.SkipValidation {
		w.validation = metav1.FieldValidationIgnore
	}
	w.client, err = t.Client(ctx, target.RefOf(obj))
	return w, err
}

func toSend(change Change) (*unstructured.Unstructured, error) {
	obj, err := prepare(change.Desired)
	if err != nil {
		return nil, err
	}
	if obj.GetName() == "" && obj.GetGenerateName() == "" {
		return nil, errors.New("the object has no metadata.name")
	}
	stamp := stampOf(obj)
	if change.Live != nil {
		if err := keepIgnored(obj, change.Live, change.Manager, change.Keep.narrowedTo(change.Live)); err != nil {
			return nil, err
		}
	}
	if unstructured.SetNestedField(obj.Object, stamp.String(), "metadata", "annotations", StampAnnotation) != nil {
		return nil, errors.New("the object's metadata.annotations is not a map")
	}
	return obj, nil
}

func dryRunOf(isDry bool) []string {
	if isDry {
		return []string{metav1.DryRunAll}
	}
	return nil
}

func (w *write) send(ctx context.Context) (*unstructured.Unstructured, error) {
	switch {
	case w.obj.GetName() == "":
		return w.create(ctx, w.dryRun)
	case w.Replace && w.Live != nil:
		return w.replace(ctx)
	}
	written, err := w.patch(ctx, types.ApplyPatchType)
	// A server-side apply refuses unknown fields whatever the validation; other writes drop them.
	if err != nil && w.SkipValidation && strings.Contains(err.Error(), "field not declared in schema") {
		if written, err = w.patch(ctx, types.MergePatchType); apierrors.IsNotFound(err) {
			return w.create(ctx, w.dryRun)
		}
	}
	return written, err
}

func (w *write) patch(ctx context.Context, patchType types.PatchType) (*unstructured.Unstructured, error) {
	data, err := w.obj.MarshalJSON()
	if err != nil {
		return nil, err
	}
	options := metav1.PatchOptions{FieldManager: w.Manager, DryRun: w.dryRun, FieldValidation: w.validation}
	if patchType == types.ApplyPatchType {
		options.Force = ptr.To(true)
	}
	return w.client.Patch(ctx, w.obj.GetName(), patchType, data, options)
}

func (w *write) create(ctx context.Context, dryRun []string) (*unstructured.Unstructured, error) {
	return w.client.Create(ctx, w.obj, metav1.CreateOptions{FieldManager: w.Manager, DryRun: dryRun, FieldValidation: w.validation})
}

func (w *write) replace(ctx context.Context) (*unstructured.Unstructured, error) {
	const tries = 5
	obj, live := w.obj.DeepCopy(), w.Live
	for try := 1; ; try++ {
		obj.SetResourceVersion(live.GetResourceVersion())
		written, err := w.client.Update(ctx, obj, metav1.UpdateOptions{FieldManager: w.Manager, DryRun: w.dryRun, FieldValidation: w.validation})
		if apierrors.IsConflict(err) && try < tries {
			if live, err = w.client.Get(ctx, obj.GetName(), metav1.GetOptions{}); err == nil {
				continue
			}
		}
		if apierrors.IsNotFound(err) {
			return w.patch(ctx, types.ApplyPatchType)
		}
		return written, err
	}
}

// recreate deletes the object and applies it again, but only once the server has found the new one valid.
func (w *write) recreate(ctx context.Context, refusal error) (*unstructured.Unstructured, error) {
	if _, err := w.create(ctx, dryRunOf(true)); !apierrors.IsAlreadyExists(err) {
		return nil, refusal
	}
	live, err := w.client.Get(ctx, w.obj.GetName(), metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	if err := Delete(ctx, w.target, live, DeleteOptions{Propagation: metav1.DeletePropagationBackground, DryRun: w.DryRun}); err != nil || w.DryRun {
		return w.obj, err
	}
	err = await(ctx, func(ctx context.Context) (string, error) {
		current, err := w.target.Get(ctx, target.RefOf(live))
		if err != nil || current == nil || current.GetUID() != live.GetUID() {
			return "", err
		}
		return fmt.Sprintf("%s was deleted to be created again, but still has the finalizers %v", target.KeyOf(live), current.GetFinalizers()), nil
	})
	if err != nil {
		return nil, err
	}
	w.Live = nil
	return w.send(ctx)
}
