package connect

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

const kubeconfig = `
current-context: alice
clusters:
- {name: alice, cluster: {server: "https://127.0.0.1:6443/clusters/root:alice"}}
- {name: base, cluster: {server: "https://127.0.0.1:6443"}}
contexts:
- {name: alice, context: {cluster: alice}}
- {name: base, context: {cluster: base}}
`

func TestFlagsChooseTheWorkspace(t *testing.T) {
	file := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(file, []byte(kubeconfig), 0o600))

	for name, tc := range map[string]struct{ context, workspace, want, wantErr string }{
		"the current one":      {want: "root:alice"},
		"another one":          {workspace: "root:bob", want: "root:bob"},
		"with a leading colon": {workspace: ":root:bob", want: "root:bob"},
		"from a bare server":   {context: "base", workspace: "root", want: "root"},
		"none at all":          {context: "base", wantErr: "names no workspace"},
		"not a path":           {workspace: "root/../x", wantErr: "is not a workspace path"},
		"an unknown context":   {context: "carol", wantErr: "carol"},
	} {
		t.Run(name, func(t *testing.T) {
			var got string
			cfg, err := Flags{Kubeconfig: file, Context: tc.context, Workspace: tc.workspace}.Config()
			if err == nil {
				path, pathErr := Path(cfg)
				got, err = path.String(), pathErr
			}
			if tc.wantErr != "" {
				require.ErrorContains(t, err, tc.wantErr)
				return
			}
			require.NoError(t, err)
			require.Equal(t, tc.want, got)
		})
	}
}
