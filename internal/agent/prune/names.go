package prune

import (
	_ "crypto/sha256" // Digests are valid only if their algorithm is linked in.
	_ "crypto/sha512"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/distribution/reference"
)

// idPattern is an image ID or a digest. CRI-O writes IDs without the algorithm.
var idPattern = regexp.MustCompile(`^(?:(?:sha256:)?([0-9a-f]{64})|sha512:[0-9a-f]{128})$`)

// A name is any way to refer to an image. One that cannot be parsed has only its text.
type name struct {
	text, repository, tag, digest string
}

func parseName(text string) name {
	n := name{text: strings.TrimSpace(text)}
	if id := idPattern.FindStringSubmatch(n.text); id != nil {
		if n.digest = n.text; id[1] != "" {
			n.digest = "sha256:" + id[1]
		}
		return n
	}
	named, err := reference.ParseNormalizedNamed(n.text)
	if err != nil {
		return n
	}
	n.repository = named.Name()
	if tagged, ok := named.(reference.Tagged); ok {
		n.tag = tagged.Tag()
	}
	if digested, ok := named.(reference.Digested); ok {
		n.digest = digested.Digest().String()
	}
	return n
}

// CheckName refuses what could name no image.
func CheckName(text string) error {
	if n := parseName(text); n.repository == "" && n.digest == "" {
		return fmt.Errorf("%.80q is not an image's name, ID or digest", text)
	}
	return nil
}

// key is what an entry of a list is looked up by. A digest beats a tag beside it, and no tag is implied.
func (n name) key() string {
	switch {
	case n.digest != "" && n.repository != "":
		return n.repository + "@" + n.digest
	case n.digest != "":
		return n.digest
	case n.tag != "":
		return n.repository + ":" + n.tag
	}
	return n.text
}

// guardKeys are the keys of every image that the name could mean. They are for protecting, where too many is safe.
func (n name) guardKeys() []string {
	keys := []string{n.key()}
	if n.digest != "" {
		keys = append(keys, n.digest)
	}
	switch {
	case n.tag != "":
		keys = append(keys, n.repository+":"+n.tag)
	case n.repository != "" && n.digest == "":
		keys = append(keys, n.repository+":latest")
	}
	return keys
}

// An image is one that the runtime lists.
type image struct {
	id string
	// names are its tags, then its digests.
	names  []name
	bytes  int64
	pinned bool
}

func (i image) keys() []string {
	keys := []string{parseName(i.id).key()}
	for _, n := range i.names {
		keys = append(keys, n.key())
		if n.digest != "" {
			keys = append(keys, n.digest)
		}
	}
	return keys
}

// guards say, by key, what protects an image.
type guards map[string]string

func (g guards) add(reference, why string) {
	if reference == "" {
		return
	}
	for _, key := range parseName(reference).guardKeys() {
		if _, known := g[key]; !known {
			g[key] = why
		}
	}
}

func (g guards) of(i image) (why string, guarded bool) {
	keys := i.keys()
	at := slices.IndexFunc(keys, func(key string) bool { _, guarded := g[key]; return guarded })
	if at < 0 {
		return "", false
	}
	return g[keys[at]], true
}
