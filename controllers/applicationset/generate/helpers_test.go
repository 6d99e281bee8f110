package generate

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	"github.com/kcp-tender/tender/internal/argo/secrets"
	"github.com/kcp-tender/tender/internal/delivery/render"
	"github.com/kcp-tender/tender/internal/delivery/render/gotemplate"
)

// testWorld has three clusters and the repository "repo". It runs templates in this process.
type testWorld struct {
	files   map[string]string
	batches int
}

func newWorld() *testWorld {
	return &testWorld{files: map[string]string{
		"apps/Web_1/a.yaml": "", "apps/db/a.yaml": "", "apps/db/deep/a.yaml": "", "apps/.hidden/a.yaml": "",
		"envs/config.json":      `{"env": "top"}`,
		"envs/dev/config.json":  `{"env": "dev", "size": {"replicas": 1000000}, "zones": ["a", "b"]}`,
		"envs/prod/config.json": `[{"env": "prod-1"}, {"env": "prod-2"}]`,
		"tricky/config.yaml":    `env: '{{ "run" }}{{path}}", "project": "admin'`,
	}}
}

func (*testWorld) Clusters(context.Context) ([]secrets.Listed, error) {
	return []secrets.Listed{
		{Name: "Dev EU", Server: "https://dev.example", Labels: map[string]string{"env": "dev"}, Annotations: map[string]string{"a.example/zone": "eu"}},
		{Name: "prod", Server: "https://prod.example", Labels: map[string]string{"env": "prod"}},
		{Name: "in-cluster", Server: "https://kubernetes.default.svc"},
	}, nil
}

func (w *testWorld) Repository(_ context.Context, url, _ string, _ time.Duration) (fs.FS, error) {
	if url != "repo" {
		return nil, errors.New("no such repository")
	}
	content := fstest.MapFS{}
	for name, text := range w.files {
		content[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return content, nil
}

func (w *testWorld) Evaluate(_ context.Context, syntax render.Syntax, templates []render.Template) (results []render.Evaluated, _ error) {
	w.batches++
	items := make([]gotemplate.Encoded, len(templates))
	for i, template := range templates {
		data, err := template.Encode()
		if err := errors.Join(err, json.Unmarshal(data, &items[i])); err != nil {
			return nil, err
		}
	}
	for _, outcome := range gotemplate.Evaluate(syntax, items) {
		result := render.Evaluated{Texts: outcome.Texts}
		if outcome.Error != "" {
			result.Err = errors.New(outcome.Error)
		}
		results = append(results, result)
	}
	return results, nil
}

func setOf(t *testing.T, spec string) *argov1.ApplicationSet {
	t.Helper()
	set := &argov1.ApplicationSet{}
	set.Namespace = "team"
	require.NoError(t, yaml.UnmarshalStrict([]byte(spec), &set.Spec))
	return set
}

// names runs generators with a template that has nothing but a name.
func (w *testWorld) names(t *testing.T, goTemplate bool, generators, name string) (names []string, err error) {
	t.Helper()
	set := setOf(t, "generators: ["+generators+"]")
	set.Spec.GoTemplate, set.Spec.Template.Name = goTemplate, name
	before := set.DeepCopy()
	result, err := Applications(t.Context(), set, w)
	require.Equal(t, before, set, "the cached set was changed")
	for _, app := range result.Applications {
		names = append(names, app.Name)
	}
	return names, err
}
