package render

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kcp-tender/tender/internal/delivery/render/directory"
	"github.com/kcp-tender/tender/internal/delivery/render/helm"
	"github.com/kcp-tender/tender/internal/delivery/render/kustomize"
	"github.com/kcp-tender/tender/internal/delivery/render/tree"
)

// The parts of a request are declared beside the code that acts on them.
type (
	// Checkout is a tree of files on disk.
	Checkout = tree.Checkout
	// Location is a path in a Checkout.
	Location = tree.Location
	// Directory says which plain files to read.
	Directory = directory.Options
	// Jsonnet says how to evaluate a Directory's .jsonnet files.
	Jsonnet = directory.Jsonnet
	// Variable is an input of Jsonnet.
	Variable = directory.Variable
	// Kustomize holds changes to a kustomization.
	Kustomize = kustomize.Options
	// Replicas is the size that Kustomize gives a workload.
	Replicas = kustomize.Replicas
	// Patch is a patch that Kustomize applies.
	Patch = kustomize.Patch
	// Selector chooses the objects of a Patch.
	Selector = kustomize.Selector
	// Helm says how to render a chart.
	Helm = helm.Options
	// Values is one layer of a chart's values.
	Values = helm.Values
	// Parameter sets one of a chart's values.
	Parameter = helm.Parameter
)

// Type is a way to turn files into objects.
type Type string

// The types of source.
const (
	TypeDirectory Type = "Directory"
	TypeKustomize Type = "Kustomize"
	TypeHelm      Type = "Helm"
)

// Request says what to render. Set Directory, Kustomize or Helm, or the last two
// to feed the chart's objects to Kustomize. With none, Detect chooses.
type Request struct {
	// Source is the directory to render.
	Source Location
	// Ignore lists files and directories, relative to Source, that count as absent,
	// unless Helm's Values or Parameters name them.
	Ignore []string

	Directory *Directory
	Kustomize *Kustomize
	Helm      *Helm

	// Release is what a chart is told of its installation, whether Helm is set or detected.
	Release Release

	// Fetcher brings chart dependencies and remote bases. Without one they are an error.
	Fetcher Fetcher `json:"-"`
	// Fresh renders although the cache has an answer, and replaces that answer.
	Fresh bool `json:"-"`
}

// Release is what a chart is told of its installation.
type Release = helm.Release

// Fetcher brings what a source refers to, with the caller's credentials and
// within the caller's rules. It is asked on every Render, cached or not, so that
// those rules always hold and a moved branch is seen. The checkout must stay on
// disk until release is called.
type Fetcher interface {
	// Git returns a repository at a branch, tag or commit; an empty revision is HEAD.
	Git(ctx context.Context, url, revision string) (checkout Checkout, release func(), err error)
	// Chart returns the directory that holds a chart's Chart.yaml. The repository is an
	// https:// or oci:// address, and the version is exact, a range, or empty for the newest.
	Chart(ctx context.Context, repository, name, version string) (chart Location, release func(), err error)
}

// Result is a rendered source.
type Result struct {
	// Type is how it was rendered: TypeHelm if Helm had a part.
	Type Type
	// Objects are the caller's to change. Each has an apiVersion, a kind, and a name or
	// generateName. Lists are flattened, no namespace is filled in, duplicates stay, and
	// so do Helm's hooks, tests included.
	Objects []*unstructured.Unstructured
	// Digest is the same for two results exactly if their objects are.
	Digest string
	// Skipped names the first few things in a Directory that were passed over: documents that
	// are not Kubernetes objects (as file:line), endings such as .YAML, and overlays with no files.
	Skipped []string
}
