package source

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"
)

const (
	// An index up to wholeIndexBytes is decoded at once. That takes some fifty times its
	// size in memory, so a larger one is read entry by entry.
	wholeIndexBytes = 256 << 10
	maxEntryBytes   = 256 << 10
	maxVersions     = 10_000
)

var errNoEntries = errors.New(`it has no "entries"`)

type indexEntry struct {
	Version string   `json:"version" yaml:"version"`
	URLs    []string `json:"urls"    yaml:"urls"`
	Digest  string   `json:"digest"  yaml:"digest"`
}

// indexReader collects one chart's releases.
type indexReader struct {
	chart string
	found releases
}

func parseIndex(ctx context.Context, index *io.SectionReader, chart string) (releases, error) {
	r := &indexReader{chart: chart}
	text := bufio.NewReader(index)
	start, _ := text.Peek(64)
	_, _ = text.Discard(len(start) - len(withoutMark(start)))
	var err error
	switch {
	case index.Size() <= wholeIndexBytes:
		err = r.readWhole(text)
	case bytes.HasPrefix(bytes.TrimSpace(withoutMark(start)), []byte("{")):
		err = r.readJSON(ctx, text)
	default:
		err = r.readLines(ctx, text)
	}
	return r.found, err
}

func (r *indexReader) add(entries ...indexEntry) error {
	for _, entry := range entries {
		if len(r.found) == maxVersions {
			return fail(ErrLimit, "the chart has more than the limit of %d versions", maxVersions)
		}
		one := release{version: entry.Version, digest: strings.ToLower(strings.TrimPrefix(entry.Digest, "sha256:"))}
		if len(entry.URLs) > 0 {
			one.address = entry.URLs[0]
		}
		if len(one.version) > maxRevisionBytes || len(one.digest) > maxRevisionBytes || len(one.address) > maxURLBytes {
			return fail(ErrLimit, "an entry has a version or a digest past the limit of %d bytes, or a URL past %d", maxRevisionBytes, maxURLBytes)
		}
		if one.version != "" {
			r.found = append(r.found, one)
		}
	}
	return nil
}

func (r *indexReader) readWhole(text io.Reader) error {
	content, err := io.ReadAll(text)
	if err != nil {
		return err
	}
	var index struct {
		APIVersion string                  `yaml:"apiVersion"`
		Entries    map[string][]indexEntry `yaml:"entries"`
	}
	if err := decodeYAML(content, &index); err != nil {
		return err
	}
	if index.APIVersion == "" && index.Entries == nil {
		return errNoEntries
	}
	return r.add(index.Entries[r.chart]...)
}

// readLines reads block-style YAML, which is what Helm and its peers write, and decodes only the chart's own entries.
func (r *indexReader) readLines(ctx context.Context, text io.Reader) error {
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, maxEntryBytes)
	var entry []byte
	finishEntry := func() error {
		var entries []indexEntry
		err := decodeYAML(entry, &entries)
		entry = entry[:0]
		return cmp.Or(err, r.add(entries...), ctx.Err())
	}
	var inEntries, sawEntries, inChart bool
	var nameIndent, entryIndent int
	for lines.Scan() {
		line := lines.Bytes()
		content := bytes.TrimSpace(line)
		if len(content) == 0 || content[0] == '#' {
			continue
		}
		indent := len(line) - len(bytes.TrimLeft(line, " "))
		isItem := content[0] == '-' && (len(content) == 1 || content[1] == ' ')
		switch {
		case indent == 0:
			inEntries, inChart = string(content) == "entries:", false
			sawEntries = sawEntries || inEntries
		case !inEntries:
		case nameIndent == 0 || indent == nameIndent && !isItem:
			name, _, _ := bytes.Cut(content, []byte(":"))
			nameIndent, entryIndent, inChart = indent, 0, string(bytes.Trim(name, `"' `)) == r.chart
		case inChart:
			if entryIndent = cmp.Or(entryIndent, indent); isItem && indent == entryIndent {
				if err := finishEntry(); err != nil {
					return err
				}
			}
			if entry = append(append(entry, line...), '\n'); len(entry) > maxEntryBytes {
				return tooLarge("an entry", maxEntryBytes)
			}
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return tooLarge("a line", maxEntryBytes)
	case err != nil:
		return err
	case !sawEntries:
		return errNoEntries
	}
	return finishEntry()
}

// readJSON reads what helm repo index --json writes.
func (r *indexReader) readJSON(ctx context.Context, text io.Reader) error {
	// The decoder holds a whole value, so what it may read is renewed for each.
	window := &boundedReader{r: text, beyond: tooLarge("an entry", maxEntryBytes)}
	decoder := json.NewDecoder(window)
	// each calls read for every member of an object or an array, with its name if it has one.
	each := func(read func(name string) error) error {
		window.left = maxEntryBytes
		open, err := decoder.Token()
		if err != nil || open != json.Delim('{') && open != json.Delim('[') {
			return err
		}
		for decoder.More() {
			window.left = maxEntryBytes
			var name string
			if open == json.Delim('{') {
				token, err := decoder.Token()
				if err != nil {
					return err
				}
				name, _ = token.(string)
			}
			if err := cmp.Or(read(name), ctx.Err()); err != nil {
				return err
			}
		}
		_, err = decoder.Token()
		return err
	}
	missing := errNoEntries
	err := each(func(field string) error {
		if field != "entries" {
			return decoder.Decode(new(json.RawMessage))
		}
		missing = nil
		return each(func(chart string) error {
			return each(func(string) error {
				var entry indexEntry
				if err := decoder.Decode(&entry); err != nil || chart != r.chart {
					return err
				}
				return r.add(entry)
			})
		})
	})
	return cmp.Or(err, missing)
}
