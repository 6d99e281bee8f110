package manifests

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"

	jsonpatch "github.com/evanphx/json-patch/v5"
	kjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
)

// maxOverrideBytes is small, because the controller itself reads these files.
const maxOverrideBytes = 64 << 10

func overrideFiles(app string) []string {
	return []string{".argocd-source.yaml", ".argocd-source-" + app + ".yaml"}
}

// override merges the .argocd-source files in a source's path over its options. It also returns their unknown fields.
func override(src argov1.ApplicationSource, checkout, app string) (_ argov1.ApplicationSource, unknown []string, err error) {
	for _, name := range overrideFiles(app) {
		content, err := readSmall(checkout, path.Join(".", src.Path, name))
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ENAMETOOLONG) {
			continue
		}
		var faults []error
		if err == nil {
			src, faults, err = merge(src, content)
		}
		if err != nil {
			return src, nil, fmt.Errorf("%s: %w", name, err)
		}
		for _, fault := range faults {
			unknown = append(unknown, fmt.Sprintf("%v in %s", fault, name))
		}
	}
	return src, unknown, nil
}

func merge(src argov1.ApplicationSource, content []byte) (merged argov1.ApplicationSource, unknown []error, err error) {
	patch, err := yaml.YAMLToJSON(content)
	switch {
	case err != nil:
		return src, nil, err
	case string(patch) == "null":
		return src, nil, nil
	case !bytes.HasPrefix(patch, []byte("{")):
		return src, nil, errors.New("it must be a map with the key helm, kustomize or directory")
	}
	data, err := json.Marshal(src)
	if err == nil {
		data, err = jsonpatch.MergePatch(data, patch)
	}
	if err == nil {
		unknown, err = kjson.UnmarshalStrict(data, &merged, kjson.DisallowUnknownFields)
	}
	// A repository may change how it is rendered, but not what is fetched.
	src.Helm, src.Kustomize, src.Directory, src.Plugin = merged.Helm, merged.Kustomize, merged.Directory, merged.Plugin
	return src, unknown, err
}

func readSmall(root, name string) ([]byte, error) {
	file, err := os.OpenInRoot(root, name)
	if err != nil {
		return nil, withoutPath(err)
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxOverrideBytes+1))
	if len(content) > maxOverrideBytes {
		return nil, fmt.Errorf("it is larger than the limit of %d KiB", maxOverrideBytes>>10)
	}
	return content, withoutPath(err)
}

// withoutPath keeps the provider's folders out of a tenant's status.
func withoutPath(err error) error {
	if onPath, ok := errors.AsType[*fs.PathError](err); ok {
		return onPath.Err
	}
	return err
}
