package directory

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"

	"github.com/google/go-jsonnet"

	"github.com/kcp-tender/tender/internal/delivery/render/manifest"
	"github.com/kcp-tender/tender/internal/delivery/render/tree"
)

func (r *reader) evaluate(name string) (*manifest.File, error) {
	if r.vm == nil {
		r.vm = r.newVM()
	}
	output, err := r.vm.EvaluateFile(name)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return manifest.Parse(name+" (output)", []byte(output))
}

func (r *reader) newVM() *jsonnet.VM {
	vm := jsonnet.MakeVM()
	vm.SetTraceOut(io.Discard)
	vm.ErrorFormatter.SetMaxStackTraceSize(4)
	// As with jsonnet's -J, the last library is searched first.
	search := append([]string{r.dir}, r.Jsonnet.Libs...)
	slices.Reverse(search)
	vm.Importer(&importer{tree: r.tree, search: search, read: map[string]jsonnet.Contents{}})
	bind(r.Jsonnet.ExtVars, vm.ExtVar, vm.ExtCode)
	bind(r.Jsonnet.TLAs, vm.TLAVar, vm.TLACode)
	return vm
}

func bind(variables []Variable, asString, asCode func(name, value string)) {
	for _, variable := range variables {
		if variable.Code {
			asCode(variable.Name, variable.Value)
		} else {
			asString(variable.Name, variable.Value)
		}
	}
}

type importer struct {
	tree   *tree.Tree
	search []string
	// read holds each file once, as Jsonnet requires.
	read map[string]jsonnet.Contents
}

func (i *importer) Import(from, name string) (jsonnet.Contents, string, error) {
	if path.IsAbs(name) {
		return jsonnet.Contents{}, "", fmt.Errorf("%s %w", name, tree.ErrOutside)
	}
	for _, dir := range append([]string{path.Dir(from)}, i.search...) {
		place := tree.Join(dir, name)
		if contents, ok := i.read[place]; ok {
			return contents, place, nil
		}
		data, err := i.tree.Read(place)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return jsonnet.Contents{}, "", err
		}
		if extension := path.Ext(name); extension == ".jsonnet" || extension == ".libsonnet" || extension == ".json" {
			data = manifest.Text(data)
		}
		i.read[place] = jsonnet.MakeContentsRaw(data)
		return i.read[place], place, nil
	}
	return jsonnet.Contents{}, "", fmt.Errorf("%s is neither beside the file that imports it nor in a library", name)
}
