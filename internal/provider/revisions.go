package provider

import (
	"context"
	"fmt"
	"slices"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kcp-tender/tender/internal/poll"
	"github.com/kcp-tender/tender/internal/schema"
)

// schemaNames lists the workspace's schemas, without their large bodies.
func (w *workspace) schemaNames(ctx context.Context) ([]string, error) {
	var list metav1.PartialObjectMetadataList
	list.SetGroupVersionKind(apisv1alpha1.SchemeGroupVersion.WithKind("APIResourceSchemaList"))
	if err := w.List(ctx, &list); err != nil {
		return nil, w.explain(fmt.Errorf("listing APIResourceSchemas: %w", err))
	}
	names := make([]string, len(list.Items))
	for i := range list.Items {
		names[i] = list.Items[i].Name
	}
	return names, nil
}

// revisions returns the names of the schemas of "<plural>.<group>", oldest first; those without a number lead.
func (w *workspace) revisions(ctx context.Context, resource string) ([]string, error) {
	names, err := w.schemaNames(ctx)
	names = slices.DeleteFunc(names, func(name string) bool { return resourceOf(name) != resource })
	slices.SortStableFunc(names, func(a, b string) int { return revisionOf(a) - revisionOf(b) })
	return names, err
}

// revisionOf returns the number in a schema's name, or 0.
func revisionOf(name string) int {
	revision, _ := schema.ParseRevision(name)
	return revision
}

// number names s as the next revision of its resource, or as the latest if that is the same schema:
// so a publish that is repeated, after a failure or by two people, makes one revision.
func (w *workspace) number(ctx context.Context, s *apisv1alpha1.APIResourceSchema) error {
	names, err := w.revisions(ctx, resourceOf(schema.RevisionName(s, 1)))
	if err != nil {
		return err
	}
	if len(names) == 0 {
		s.Name = schema.RevisionName(s, 1)
		return nil
	}
	s.Name = names[len(names)-1]
	latest, err := w.schema(ctx, s.Name)
	if latest == nil || !schema.Equal(latest, s) {
		s.Name = schema.RevisionName(s, revisionOf(s.Name)+1)
	}
	return err
}

// storeSchema creates s unless it exists. If its name holds another schema, it renumbers s or fails.
func (w *workspace) storeSchema(ctx context.Context, s *apisv1alpha1.APIResourceSchema, renumber bool) (created bool, err error) {
	err = poll.Retry(raceBackoff, lostRace, func() error {
		existing, err := w.schema(ctx, s.Name)
		if err == nil && existing != nil && !schema.Equal(existing, s) {
			if !renumber {
				return nameTaken(s.Name)
			}
			if err = w.number(ctx, s); err == nil {
				existing, err = w.schema(ctx, s.Name)
			}
		}
		if err != nil || existing != nil && schema.Equal(existing, s) {
			return err
		}
		if err := w.Create(ctx, s.DeepCopy()); err != nil {
			return fmt.Errorf("kcp refuses schema %s: %w", s.Name, err)
		}
		created = true
		return nil
	})
	return created, err
}

func nameTaken(name string) error {
	return fmt.Errorf("the workspace has a schema %s that differs from this release's, and a schema cannot be edited: "+
		"move the export off it with `tender rollback`, delete it, and install again", name)
}
