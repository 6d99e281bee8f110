package main

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"strings"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"sigs.k8s.io/yaml"

	"github.com/kcp-tender/tender/internal/schema"
)

const (
	schemaDir    = "apiresourceschemas/"
	releasedPath = schemaDir + "released.sha256"
)

// releases are the schemas that may never change, listed as sha256sum prints them.
type releases struct {
	list   []byte
	paths  map[string]bool
	latest map[string]release // by resource
}

type release struct {
	schema   *apisv1alpha1.APIResourceSchema
	revision int
}

// readReleases fails if a released schema was edited or removed.
func readReleases(tree fs.FS) (*releases, error) {
	list, err := fs.ReadFile(tree, releasedPath)
	if err != nil {
		return nil, err
	}
	released := &releases{list: list, paths: map[string]bool{}, latest: map[string]release{}}
	for line := range strings.Lines(string(list)) {
		fields := strings.Fields(line)
		if len(fields) == 0 || strings.HasPrefix(line, "#") {
			continue
		}
		if len(fields) != 2 {
			return nil, fmt.Errorf("%s: %q is not a SHA-256 and a file name", releasedPath, line)
		}
		path := schemaDir + fields[1]
		data, err := fs.ReadFile(tree, path)
		if err != nil {
			return nil, fmt.Errorf("a released schema was removed; restore it from git: %w", err)
		}
		if checksum(data) != fields[0] {
			return nil, fmt.Errorf("%s is released and was edited; restore it from git, and change the Go types instead", path)
		}
		var s apisv1alpha1.APIResourceSchema
		if err := yaml.Unmarshal(data, &s); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		released.paths[path] = true
		if revision, _ := schema.ParseRevision(s.Name); revision > released.latest[schema.Resource(&s)].revision {
			released.latest[schema.Resource(&s)] = release{&s, revision}
		}
	}
	return released, nil
}

func (r *releases) add(path string, data []byte) {
	r.list = fmt.Appendf(r.list, "%s  %s\n", checksum(data), strings.TrimPrefix(path, schemaDir))
}

func checksum(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }
