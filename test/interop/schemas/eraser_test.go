//go:build interop

package schemas

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/apiresourceschemas"
	"github.com/kcp-tender/tender/internal/schema"
)

func TestBothVersionsOfOurImageListCoverErasers(t *testing.T) {
	file := reference(t, "eraser-imagelist.schema.json")
	ours, err := apiresourceschemas.All()
	require.NoError(t, err)
	at := slices.Index(kindsOf(ours), "ImageList")
	require.NotEqual(t, -1, at)
	var versions []string
	for i, version := range ours[at].Spec.Versions {
		versions = append(versions, version.Name)
		theirs, err := schema.ImportFiles([]string{file}, nil, schema.Options{Group: "eraser.sh", Version: version.Name, Kind: "ImageList", Scope: "Cluster"})
		require.NoError(t, err)
		// The reference is one version's shape, and does not say which is stored or deprecated.
		alone := ours[at].DeepCopy()
		alone.Spec.Versions = alone.Spec.Versions[i : i+1]
		only := &alone.Spec.Versions[0]
		only.Storage, only.Deprecated, only.DeprecationWarning = true, false, nil
		// The reference leaves the top level open. Ours does not, so that kubectl refuses a dryRun that has slipped out of spec.
		changes := slices.DeleteFunc(schema.Diff(theirs.Schemas[0], alone), func(change schema.Change) bool {
			return change.Path == "." && change.Reason == "unknown fields are no longer kept"
		})
		require.Empty(t, unintended(changes), version.Name)
	}
	require.ElementsMatch(t, []string{"v1", "v1alpha1"}, versions)
}
