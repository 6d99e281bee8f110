package prune

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/json"
)

const maxExclusions = 10_000

// Exclusions are the images that a workspace never wants removed. The zero value excludes none.
type Exclusions struct {
	images guards
	// Each of these holds the item as it was written, by its repository or its prefix.
	repositories, prefixes map[string]string
}

// ParseExclusions pools the lists of ConfigMaps. Anything that it cannot read is an error, never an empty list.
func ParseExclusions(configMaps []corev1.ConfigMap) (Exclusions, error) {
	e := Exclusions{images: guards{}, repositories: map[string]string{}, prefixes: map[string]string{}}
	total := 0
	for _, configMap := range configMaps {
		items, err := itemsOf(configMap)
		if total += len(items); total > maxExclusions {
			err = fmt.Errorf("the workspace has more than the limit of %d exclusions; use prefixes such as registry.example/team/*", maxExclusions)
		}
		for i := 0; err == nil && i < len(items); i++ {
			err = e.add(strings.TrimSpace(items[i]))
		}
		if err != nil {
			return Exclusions{}, fmt.Errorf("ConfigMap %s/%s: %w", configMap.Namespace, configMap.Name, err)
		}
	}
	return e, nil
}

func itemsOf(configMap corev1.ConfigMap) (items []string, err error) {
	files := map[string][]byte{}
	maps.Copy(files, configMap.BinaryData)
	for key, value := range configMap.Data {
		files[key] = []byte(value)
	}
	maps.DeleteFunc(files, func(key string, _ []byte) bool { return !strings.HasSuffix(strings.ToLower(key), ".json") })
	if len(files) == 0 {
		return nil, errors.New("no key ends in .json; add one, or take the label off")
	}
	for _, key := range slices.Sorted(maps.Keys(files)) {
		var file struct {
			Excluded *[]string `json:"excluded"`
		}
		repeated, err := json.UnmarshalStrict(bytes.TrimPrefix(files[key], []byte("\uFEFF")), &file, json.DisallowDuplicateFields)
		if err = errors.Join(append(repeated, err)...); err == nil && file.Excluded == nil {
			err = errors.New(`it has no "excluded" list`)
		}
		if err != nil {
			return nil, fmt.Errorf(`%s is not UTF-8 JSON like {"excluded": ["alpine:*"]}: %w`, key, err)
		}
		items = append(items, *file.Excluded...)
	}
	return items, nil
}

func (e Exclusions) add(item string) error {
	if prefix, found := strings.CutSuffix(item, "/*"); found {
		if below := parseName(prefix + "/x/x"); below.repository != "" {
			e.prefixes[strings.TrimSuffix(below.repository, "x/x")] = item
			return nil
		}
	}
	written, everyTag := strings.CutSuffix(item, ":*")
	switch n := parseName(written); {
	case n.repository != "" && n.tag == "" && n.digest == "":
		e.repositories[n.repository] = item
	case !everyTag && (n.tag != "" || n.digest != ""):
		e.images.add(written, item)
	default:
		return fmt.Errorf("%.80q is not an image name, an ID, a digest, NAME:* or PREFIX/*", item)
	}
	return nil
}

// of returns the item that excludes an image under any of its names.
func (e Exclusions) of(i image) (item string, excluded bool) {
	if item, excluded := e.images.of(i); excluded {
		return item, true
	}
	for _, n := range i.names {
		if item, excluded := e.repositories[n.repository]; excluded {
			return item, true
		}
		for end, char := range n.repository {
			if char != '/' {
				continue
			}
			if item, excluded := e.prefixes[n.repository[:end+1]]; excluded {
				return item, true
			}
		}
	}
	return "", false
}
