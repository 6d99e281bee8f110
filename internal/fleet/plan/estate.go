package plan

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/fleet/bundle"
)

// MaxFileBytes bounds a file of GitRepos, Clusters and ClusterGroups.
const MaxFileBytes = 16 << 20

// Estate is the objects that a checkout is planned against.
type Estate struct {
	Repos    []*v1alpha1.GitRepo
	Clusters []*v1alpha1.Cluster
	Groups   []*v1alpha1.ClusterGroup
}

// AddWorkspace adds what a workspace has in a namespace, or in all if that is empty.
func (e *Estate) AddWorkspace(ctx context.Context, kube client.Reader, namespace string) error {
	var (
		repos    v1alpha1.GitRepoList
		clusters v1alpha1.ClusterList
		groups   v1alpha1.ClusterGroupList
	)
	for _, list := range []client.ObjectList{&repos, &clusters, &groups} {
		if err := kube.List(ctx, list, client.InNamespace(namespace)); err != nil {
			return fmt.Errorf("reading the workspace, which must bind the export %s: %w", v1alpha1.GroupName, err)
		}
	}
	e.Repos, e.Clusters, e.Groups = addAll(e.Repos, repos.Items), addAll(e.Clusters, clusters.Items), addAll(e.Groups, groups.Items)
	return nil
}

func addAll[T any](to []*T, items []T) []*T {
	for i := range items {
		to = append(to, &items[i])
	}
	return to
}

// AddFile adds the objects in a YAML or JSON file, or in stdin for "-". Lists are opened, and other groups' kinds passed over.
// An object with no namespace is given this one.
func (e *Estate) AddFile(name string, stdin io.Reader, namespace string) error {
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		stdin = file
	}
	data, err := io.ReadAll(io.LimitReader(stdin, MaxFileBytes+1))
	if err == nil && len(data) > MaxFileBytes {
		err = fmt.Errorf("larger than the limit of %d MiB", MaxFileBytes>>20)
	}
	if err == nil {
		data, err = bundle.Text(data)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	// A lone CR ends a line in YAML, but not for what splits the documents.
	data = bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	documents := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(data)))
	for number := 1; ; number++ {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			document, err = yaml.YAMLToJSONStrict(document)
		}
		if err == nil {
			err = e.addDocument(document, namespace)
		}
		if err != nil {
			return fmt.Errorf("%s, document %d: %w", name, number, err)
		}
	}
}

func (e *Estate) addDocument(document []byte, namespace string) (err error) {
	var head struct {
		metav1.TypeMeta
		Items []runtime.RawExtension `json:"items"`
	}
	if string(document) == "null" {
		return nil
	}
	if kjson.UnmarshalCaseSensitivePreserveInts(document, &head) != nil || head.Kind == "" || head.APIVersion == "" {
		return errors.New("not a Kubernetes object: it needs an apiVersion and a kind")
	}
	switch ours := head.APIVersion == v1alpha1.GroupVersion.String(); {
	case strings.HasSuffix(head.Kind, "List"):
		for i := 0; err == nil && i < len(head.Items); i++ {
			err = e.addDocument(head.Items[i].Raw, namespace)
		}
	case ours && head.Kind == "GitRepo":
		e.Repos, err = put(e.Repos, document, namespace)
	case ours && head.Kind == "Cluster":
		e.Clusters, err = put(e.Clusters, document, namespace)
	case ours && head.Kind == "ClusterGroup":
		e.Groups, err = put(e.Groups, document, namespace)
	case strings.HasPrefix(strings.ToLower(head.APIVersion), v1alpha1.GroupName) && head.Kind != "Bundle" && head.Kind != "BundleDeployment":
		err = fmt.Errorf("%.80q of %.80q is not served: write GitRepo, Cluster or ClusterGroup of %s", head.Kind, head.APIVersion, v1alpha1.GroupVersion)
	}
	return err
}

// put adds an object, in place of an earlier one of its name.
func put[T any, P interface {
	*T
	metav1.Object
}](objects []P, document []byte, namespace string) ([]P, error) {
	object := P(new(T))
	unknown, err := kjson.UnmarshalStrict(document, object)
	// A status is whatever the server that it came from wrote.
	unknown = slices.DeleteFunc(unknown, func(err error) bool { return strings.Contains(err.Error(), `"status.`) })
	if err := errors.Join(append(unknown, err)...); err != nil {
		return objects, err
	}
	if object.GetName() == "" {
		return objects, errors.New("metadata.name is required")
	}
	if object.GetNamespace() == "" {
		object.SetNamespace(namespace)
	}
	return append(slices.DeleteFunc(objects, func(old P) bool {
		return old.GetName() == object.GetName() && old.GetNamespace() == object.GetNamespace()
	}), object), nil
}

// Repo returns the GitRepo with a name, or the only one. An empty name or namespace fits any.
// It returns nil if no name is given and there is none.
func (e *Estate) Repo(namespace, name string) (*v1alpha1.GitRepo, error) {
	var found []string
	var repo *v1alpha1.GitRepo
	for _, r := range e.Repos {
		if (namespace == "" || r.Namespace == namespace) && (name == "" || r.Name == name) {
			repo, found = r, append(found, r.Namespace+"/"+r.Name)
		}
	}
	switch {
	case len(found) > 1:
		return nil, fmt.Errorf("there are several GitRepos: %s; choose one with --repo and --namespace", strings.Join(found, ", "))
	case repo == nil && name != "":
		return nil, fmt.Errorf("there is no GitRepo named %q; check --repo and --namespace", name)
	}
	return repo, nil
}

func inNamespace[P metav1.Object](objects []P, namespace string) []P {
	return slices.DeleteFunc(slices.Clone(objects), func(object P) bool { return object.GetNamespace() != namespace })
}
