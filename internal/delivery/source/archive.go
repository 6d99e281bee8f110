package source

import (
	"archive/tar"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kcp-tender/tender/internal/text"
)

// keepChart downloads an archive, checks its digest and unpacks it.
func (s *Store) keepChart(ctx context.Context, tenant string, r release, body io.Reader) (*stored, error) {
	sum := sha256.New()
	archive, err := s.save(tenant, io.TeeReader(bounded(body, "the archive", s.limits.DownloadBytes), sum))
	if err != nil {
		return nil, err
	}
	defer archive.discard()
	digest := hex.EncodeToString(sum.Sum(nil))
	if r.digest != "" && r.digest != digest {
		return nil, fmt.Errorf("the archive's digest is %s, but %.64s was listed for it", digest, r.digest)
	}
	return s.fill(ctx, tenant, func(f *folder) (Checkout, error) {
		var version string
		err := s.unpack(ctx, func() (err error) {
			if err = untar(ctx, f, archive.reader()); err == nil {
				version, err = chartVersion(f)
			}
			return err
		})
		return Checkout{Revision: cmp.Or(r.version, version), ID: "sha256:" + digest}, err
	})
}

// untar writes what is in the archive's top folder.
func untar(ctx context.Context, f *folder, archive io.Reader) error {
	inflated, err := gzip.NewReader(archive)
	if err != nil {
		return errors.New("it is not a chart's archive, which is a gzipped tar file; for a Helm repository, name the chart too")
	}
	// This also bounds what is passed over.
	entries := tar.NewReader(bounded(inflated, "the unpacked archive", f.limits.UnpackedBytes))
	for ctx.Err() == nil {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("reading the archive: %w", err)
		}
		if header.Typeflag == tar.TypeDir || header.Typeflag == tar.TypeXGlobalHeader {
			continue
		}
		// Helm on Windows once wrote backslashes.
		whole := strings.ReplaceAll(header.Name, `\`, "/")
		parts := strings.Split(whole, "/")
		_, name, inFolder := strings.Cut(path.Clean(whole), "/")
		switch {
		case path.IsAbs(whole) || slices.Contains(parts, ".."):
			return fail(ErrLimit, "the archive's path %.200q leads out of the chart", header.Name)
		case !inFolder || slices.ContainsFunc(parts, isGitFolder):
			continue
		case header.Typeflag != tar.TypeReg:
			return fail(ErrLimit, "the archive's entry %.200q is a link or a special file; pack the chart with helm package", header.Name)
		}
		if err := f.write(name, false, header.Size, entries); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func chartVersion(f *folder) (string, error) {
	file, err := f.root.Open("Chart.yaml")
	if errors.Is(err, fs.ErrNotExist) {
		return "", errors.New("the archive has no Chart.yaml in its top folder")
	} else if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(bounded(file, "Chart.yaml", maxDocumentBytes))
	if err != nil {
		return "", err
	}
	var chart struct {
		Version string `yaml:"version"`
	}
	if err := decodeYAML(content, &chart); err != nil {
		return "", fmt.Errorf("its Chart.yaml cannot be read: %w", err)
	}
	return text.Clean(chart.Version, maxRevisionBytes), nil
}

// maxMappingKeys bounds the decoder's search for repeated keys, whose time is quadratic.
const maxMappingKeys = 1000

// decodeYAML reads a stranger's document into a struct.
func decodeYAML(content []byte, into any) error {
	var document yaml.Node
	if err := yaml.Unmarshal(content, &document); err != nil {
		return err
	}
	if hasWideMapping(&document) {
		return fail(ErrLimit, "a mapping has more than the limit of %d keys", maxMappingKeys)
	}
	return document.Decode(into)
}

func hasWideMapping(node *yaml.Node) bool {
	return node.Kind == yaml.MappingNode && len(node.Content) > 2*maxMappingKeys || slices.ContainsFunc(node.Content, hasWideMapping)
}
