package binding

import (
	"fmt"
	"strings"

	"github.com/kcp-dev/logicalcluster/v3"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kcp-tender/tender/internal/connect"
)

// Reference names an APIExport by its workspace and its name.
type Reference struct {
	Path   logicalcluster.Path
	Export string
}

// ParseReference reads PATH:EXPORT, such as root:provider:socialweb.computer.
func ParseReference(s string) (Reference, error) {
	malformed := fmt.Errorf("%q does not name an export: write the provider's workspace, a colon and the export, like root:provider:socialweb.computer", s)
	colon := strings.LastIndex(s, ":")
	if colon < 0 || len(validation.IsDNS1123Subdomain(s[colon+1:])) > 0 {
		return Reference{}, malformed
	}
	path, err := connect.ParsePath(s[:colon])
	if err != nil {
		return Reference{}, malformed
	}
	return Reference{Path: path, Export: s[colon+1:]}, nil
}

func (r Reference) String() string { return r.Path.String() + ":" + r.Export }
