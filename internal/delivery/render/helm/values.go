package helm

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/strvals"

	"github.com/kcp-tender/tender/internal/delivery/render/manifest"
	"github.com/kcp-tender/tender/internal/delivery/render/tree"
)

// mergeValues returns the values that override the chart's own.
func mergeValues(forest *tree.Forest, options Options) (map[string]any, error) {
	merged := map[string]any{}
	for _, layer := range options.Values {
		values, err := layer.read(forest)
		if err != nil {
			return nil, err
		}
		merged = loader.MergeMaps(merged, values)
	}
	for _, parameter := range options.Parameters {
		if err := parameter.set(forest, merged); err != nil {
			return nil, fmt.Errorf("parameter %s: %w", parameter.Name, err)
		}
	}
	return merged, nil
}

func (v Values) read(forest *tree.Forest) (map[string]any, error) {
	name, data := "the inline values", []byte(v.Inline)
	if v.File != nil {
		var err error
		name = "values file " + tree.Join(v.File.Path)
		if data, err = forest.Read(*v.File); v.Optional && errors.Is(err, fs.ErrNotExist) {
			return nil, nil
		} else if err != nil {
			return nil, fmt.Errorf("values file %w", err)
		}
	}
	// Helm's reader loses a last line that has no end and just fills its buffer.
	text := append(bytes.TrimSuffix(manifest.Text(data), []byte("\n")), '\n')
	values, err := loader.LoadValues(bytes.NewReader(text))
	if err == nil {
		return values, nil
	}
	if _, located := manifest.Parse(name, text); located != nil {
		return nil, located
	}
	return nil, fmt.Errorf("%s must be a map of names to values", name)
}

func (p Parameter) set(forest *tree.Forest, values map[string]any) error {
	switch {
	case p.File != nil:
		return strvals.ParseIntoFile(p.Name+"=file", values, func([]rune) (any, error) {
			data, err := forest.Read(*p.File)
			return string(data), err
		})
	case p.ForceString:
		return strvals.ParseIntoString(p.Name+"="+escape(p.Value), values)
	}
	return strvals.ParseInto(p.Name+"="+escape(p.Value), values)
}

// escape keeps a value from being read as several, or as the start of a list. Escapes that it has already stay.
func escape(value string) string {
	if strings.HasPrefix(value, "{") && strings.HasSuffix(value, "}") {
		return value
	}
	var escaped strings.Builder
	afterBackslash := false
	for _, r := range value {
		if !afterBackslash && (r == ',' || r == '{') {
			escaped.WriteByte('\\')
		}
		escaped.WriteRune(r)
		afterBackslash = r == '\\' && !afterBackslash
	}
	return escaped.String()
}
