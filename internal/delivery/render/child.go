package render

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	_ "time/tzdata" // for templates' dates: the child cannot read the machine's zones

	"github.com/kcp-tender/tender/internal/delivery/render/confine"
	"github.com/kcp-tender/tender/internal/delivery/render/directory"
	"github.com/kcp-tender/tender/internal/delivery/render/gotemplate"
	"github.com/kcp-tender/tender/internal/delivery/render/helm"
	"github.com/kcp-tender/tender/internal/delivery/render/kustomize"
	"github.com/kcp-tender/tender/internal/delivery/render/manifest"
	"github.com/kcp-tender/tender/internal/delivery/render/tree"
)

// childName is the child's command line.
const childName = "tender-render"

func init() { confine.Serve(childName, work) }

// work is all that a child does. Nothing in this file runs in the parent.
func work(input []byte) ([]byte, error) {
	var j job
	if err := json.Unmarshal(input, &j); err != nil {
		return nil, err
	}
	if j.Templates != nil {
		items, err := j.Templates.decode()
		if err != nil {
			return nil, err
		}
		return marshal(gotemplate.Evaluate(j.Templates.Syntax, items))
	}

	forest := &tree.Forest{Fetched: j.Source.Fetched}
	objects, skipped, err := renderSource(forest, j.Source.Request)
	if errors.Is(err, tree.ErrIncomplete) {
		return marshal(sourceAnswer[[]manifest.Object]{Missing: forest.Missing})
	}
	if err != nil {
		return nil, err
	}
	if err := manifest.CheckLimits(objects); err != nil {
		return nil, err
	}
	encoded, err := marshal(objects)
	if err != nil {
		return nil, err
	}
	return marshal(sourceAnswer[json.RawMessage]{Objects: encoded, Digest: fmt.Sprintf("%x", sha256.Sum256(encoded)), Skipped: skipped})
}

// marshal leaves <, > and & as they are: escaped, each would take six bytes of the limit on output.
func marshal(value any) ([]byte, error) {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return encoded.Bytes(), err
}

func renderSource(forest *tree.Forest, request Request) (objects []manifest.Object, skipped []string, err error) {
	source, err := forest.Open(request.Source.Checkout)
	if err != nil {
		return nil, nil, err
	}
	dir := tree.Join(request.Source.Path)
	source = source.Without(dir, request.Ignore)
	if request.Directory != nil {
		return directory.Render(source, dir, *request.Directory)
	}
	if request.Helm != nil {
		chartTree, chart := source, request.Source
		if request.Helm.Chart != nil {
			chart = *request.Helm.Chart
		}
		if chart.Checkout != request.Source.Checkout {
			if chartTree, err = forest.Open(chart.Checkout); err != nil {
				return nil, nil, err
			}
		}
		if objects, err = helm.Render(forest, chartTree, chart.Path, request.Release, *request.Helm); err != nil {
			return nil, nil, err
		}
	}
	if request.Kustomize != nil {
		objects, err = kustomize.Render(forest, source, dir, *request.Kustomize, objects)
	}
	return objects, nil, err
}
