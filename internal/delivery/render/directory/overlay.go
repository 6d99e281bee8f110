package directory

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/kcp-tender/tender/internal/delivery/render/manifest"
	"github.com/kcp-tender/tender/internal/delivery/render/tree"
)

const patchMark = "_patch."

// overlay applies one overlay, whose files are among names: first its replacements, then its patches.
func (r *reader) overlay(overlay string, names []string) error {
	prefix := tree.Join(r.OverlayDir, overlay) + "/"
	if !r.inOverlayDir(prefix) {
		return fmt.Errorf("overlay %q is not in the directory %q", overlay, r.OverlayDir)
	}
	var patches []string
	found := false
	for _, origin := range names {
		name, ok := strings.CutPrefix(origin, prefix)
		found = found || ok
		if ok && strings.Contains(path.Base(name), patchMark) {
			patches = append(patches, name)
		} else if ok {
			r.add(name, origin)
		}
	}
	if !found {
		r.skip(tree.Join(r.dir, prefix) + " (an overlay with no files)")
	}
	for _, name := range patches {
		target := path.Join(path.Dir(name), strings.Replace(path.Base(name), patchMark, ".", 1))
		if err := r.patchFile(target, prefix+name); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) patchFile(name, patchName string) error {
	patches, err := r.parse(patchName)
	if err != nil {
		return err
	}
	if _, ok := r.files[name]; !ok {
		return fmt.Errorf("%s patches %s, which does not exist", patches.Name, tree.Join(r.dir, name))
	}
	file, err := r.file(name)
	if err != nil {
		return err
	}
	for i, patch := range patches.Documents {
		if patch == nil {
			continue
		}
		target, err := choose(file, patch)
		if err == nil {
			file.Documents[target], err = apply(file.Documents[target], patch)
		}
		if err != nil {
			return fmt.Errorf("%s: patching %s: %w", patches.Place(i), file.Name, err)
		}
	}
	return nil
}

// choose returns the document to patch: the only one, or the only one with the patch's kind and name.
func choose(file *manifest.File, patch any) (int, error) {
	wanted, _ := patch.(manifest.Object)
	kind, name := (&unstructured.Unstructured{Object: wanted}).GetKind(), manifest.Name(wanted)
	var all, matching []int
	for i, document := range file.Documents {
		object, ok := document.(manifest.Object)
		if !ok {
			continue
		}
		all = append(all, i)
		if (kind == "" || object["kind"] == kind) && (name == "" || manifest.Name(object) == name) {
			matching = append(matching, i)
		}
	}
	switch {
	case len(all) == 1:
		return all[0], nil
	case len(matching) == 1:
		return matching[0], nil
	}
	return 0, fmt.Errorf("it holds %d objects; keep one to a file, or give a merge patch the kind and metadata.name of one", len(all))
}

func apply(document, patch any) (any, error) {
	original, err := json.Marshal(document)
	if err != nil {
		return nil, err
	}
	change, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	var patched []byte
	switch patch.(type) {
	case []any:
		var operations jsonpatch.Patch
		if operations, err = jsonpatch.DecodePatch(change); err == nil {
			patched, err = operations.Apply(original)
		}
	case manifest.Object:
		object, _ := document.(manifest.Object)
		if typed, unknown := scheme.Scheme.New((&unstructured.Unstructured{Object: object}).GroupVersionKind()); unknown == nil {
			patched, err = strategicpatch.StrategicMergePatch(original, change, typed)
		} else {
			patched, err = jsonpatch.MergePatch(original, change)
		}
	default:
		err = errors.New("a patch is a list of operations, or an object to merge")
	}
	if err != nil {
		return nil, err
	}
	var result manifest.Object
	err = utiljson.Unmarshal(patched, &result)
	return result, err
}
