package gitserver

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
)

var (
	chartPath    = regexp.MustCompile(`^/charts/(.+)/([^/]+)$`)
	registryPath = regexp.MustCompile(`^/v2/(.+)/([^/]+)/(tags|manifests|blobs)/([^/]+)$`)
)

// Charts is a Helm repository, whose charts are served as in an OCI registry too.
type Charts struct {
	Access
	server *Server
	name   string

	storing sync.Mutex
	// charts is replaced rather than changed.
	charts []chart
}

// chart is an entry of the index, with its archive.
type chart struct {
	Name    string   `yaml:"name"`
	Version string   `yaml:"version"`
	URLs    []string `yaml:"urls"`
	Digest  string   `yaml:"digest"`
	archive []byte
}

// URL returns the Helm repository's address.
func (c *Charts) URL() string { return c.server.url + "/charts/" + c.name }

// OCIURL returns the address under which the registry has each chart by its name.
func (c *Charts) OCIURL() string {
	_, host, _ := strings.Cut(c.server.url, "://")
	return "oci://" + host + "/" + c.name
}

// ArchiveURL returns the address of one version's archive.
func (c *Charts) ArchiveURL(chart, version string) string {
	return c.URL() + "/" + archiveName(chart, version)
}

func archiveName(chart, version string) string { return chart + "-" + version + ".tgz" }

// Add packs a chart, in the place of any with the name and version in its Chart.yaml.
func (c *Charts) Add(files Files) error {
	added, err := c.add(files)
	dir := c.server.folder("charts", c.name)
	if err != nil || dir == "" {
		return err
	}
	content, err := json.Marshal(files)
	if err != nil {
		return err
	}
	return keep(filepath.Join(dir, url.PathEscape(added.URLs[0])+".json"), content)
}

func (c *Charts) load() error {
	dir := c.server.folder("charts", c.name)
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != ".json" {
			continue
		}
		var files Files
		content, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err == nil {
			err = json.Unmarshal(content, &files)
		}
		if err == nil {
			_, err = c.add(files)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", entry.Name(), err)
		}
	}
	return err
}

func (c *Charts) add(files Files) (added chart, err error) {
	if err := yaml.Unmarshal([]byte(files["Chart.yaml"]), &added); err != nil || added.Name == "" || added.Version == "" {
		return added, errors.Join(errors.New("a chart needs a Chart.yaml with a name and a version"), err)
	}
	if added.archive, err = pack(added.Name, files); err != nil {
		return added, err
	}
	added.URLs, added.Digest = []string{archiveName(added.Name, added.Version)}, fmt.Sprintf("%x", sha256.Sum256(added.archive))
	c.storing.Lock()
	defer c.storing.Unlock()
	c.charts = append(slices.DeleteFunc(slices.Clone(c.charts), func(old chart) bool { return old.URLs[0] == added.URLs[0] }), added)
	return added, nil
}

// pack gives equal bytes for equal files.
func pack(folder string, files Files) ([]byte, error) {
	var archive bytes.Buffer
	compressed := gzip.NewWriter(&archive)
	entries := tar.NewWriter(compressed)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := entries.WriteHeader(&tar.Header{Name: folder + "/" + name, Mode: 0o644, Size: int64(len(files[name]))}); err != nil {
			return nil, err
		}
		if _, err := io.WriteString(entries, files[name]); err != nil {
			return nil, err
		}
	}
	err := errors.Join(entries.Close(), compressed.Close())
	return archive.Bytes(), err
}

// open counts a request and admits it, and returns the charts by name.
func (c *Charts) open(w http.ResponseWriter, r *http.Request, isFetch bool) (byName map[string][]chart, admitted bool) {
	if isFetch {
		c.count(&c.requests.Fetches)
	} else {
		c.count(&c.requests.Listings)
	}
	if !c.admit(w, r) {
		return nil, false
	}
	c.storing.Lock()
	defer c.storing.Unlock()
	byName = map[string][]chart{}
	for _, one := range c.charts {
		byName[one.Name] = append(byName[one.Name], one)
	}
	return byName, true
}

func (c *Charts) serveRepository(w http.ResponseWriter, r *http.Request, file string) {
	byName, admitted := c.open(w, r, file != "index.yaml")
	if !admitted {
		return
	}
	if file == "index.yaml" {
		_ = yaml.NewEncoder(w).Encode(struct {
			APIVersion string             `yaml:"apiVersion"`
			Entries    map[string][]chart `yaml:"entries"`
		}{"v1", byName})
		return
	}
	for _, one := range slices.Concat(slices.Collect(maps.Values(byName))...) {
		if one.URLs[0] == file {
			_, _ = w.Write(one.archive)
			return
		}
	}
	http.NotFound(w, r)
}

func (c *Charts) serveRegistry(w http.ResponseWriter, r *http.Request, name, kind, reference string) {
	byName, admitted := c.open(w, r, kind == "blobs")
	if !admitted {
		return
	}
	var tags []string
	for _, one := range byName[name] {
		tag := strings.ReplaceAll(one.Version, "+", "_")
		switch tags = append(tags, tag); {
		case kind == "manifests" && reference == tag:
			w.Header().Set("Content-Type", manifestType)
			fmt.Fprintf(w, manifest, manifestType, sha256.Sum256([]byte(emptyConfig)), len(emptyConfig), one.Digest, len(one.archive))
			return
		case kind == "blobs" && reference == "sha256:"+one.Digest:
			_, _ = w.Write(one.archive)
			return
		}
	}
	if kind != "tags" || len(tags) == 0 {
		http.NotFound(w, r)
		return
	}
	_ = json.NewEncoder(w).Encode(map[string][]string{"tags": tags})
}

const (
	manifestType = "application/vnd.oci.image.manifest.v1+json"
	emptyConfig  = "{}"
	manifest     = `{"schemaVersion":2,"mediaType":%q,` +
		`"config":{"mediaType":"application/vnd.cncf.helm.config.v1+json","digest":"sha256:%x","size":%d,"data":"e30="},` +
		`"layers":[{"mediaType":"application/vnd.cncf.helm.chart.content.v1.tar+gzip","digest":"sha256:%s","size":%d}]}`
)
