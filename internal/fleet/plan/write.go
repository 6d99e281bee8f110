package plan

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/kcp-tender/tender/internal/text"
)

// Write prints the plan for people, with tabs between the cells of its tables.
func (p *Plan) Write(w io.Writer) {
	if p.Assumed {
		fmt.Fprintf(w, "No GitRepo was found. Assuming one named %s, for the whole checkout and every cluster.\n", p.GitRepo)
	} else {
		fmt.Fprintf(w, "GitRepo %s\n", text.Message(p.Namespace+"/"+p.GitRepo))
	}
	for _, b := range p.Bundles {
		b.write(w)
	}
}

func (b Bundle) write(w io.Writer) {
	fmt.Fprintf(w, "\nBundle %s, from %s\n", text.Message(b.Name), text.Message(b.Path))
	for _, mistake := range b.Mistakes {
		fmt.Fprintln(w, "  mistake:", mistake)
	}
	for _, warning := range b.Warnings {
		fmt.Fprintln(w, "  warning:", warning)
	}
	if len(b.Inert) > 0 {
		fmt.Fprintln(w, "  warning: no effect, since no Helm release is stored:", strings.Join(b.Inert, ", "))
	}
	if len(b.Mistakes) > 0 {
		return
	}
	if b.Paused {
		fmt.Fprintln(w, "  Paused: no cluster gets a change.")
	}
	for _, ref := range b.DependsOn {
		fmt.Fprintln(w, "  Waits for", text.Message(cmp.Or(ref.Name, "the bundles with "+metav1.FormatLabelSelector(ref.Selector))))
	}
	if len(b.Clusters) == 0 {
		fmt.Fprintln(w, "  No cluster is chosen.")
		return
	}
	if len(b.Partitions) > 0 {
		steps := make([]string, len(b.Partitions))
		for i, partition := range b.Partitions {
			steps[i] = fmt.Sprintf("%s (%d of %d)", text.Message(partition.Name), min(partition.MaxUnavailable, partition.Count), partition.Count)
		}
		fmt.Fprintf(w, "  May be unavailable: %d in all; %s\n", b.MaxUnavailable, strings.Join(steps, ", then "))
	}
	fmt.Fprintln(w, "  CLUSTER\tPARTITION\tNAMESPACE\tCUSTOMIZATIONS")
	for _, c := range b.Clusters {
		name, partition := text.Message(c.Name), text.Message(c.Partition)
		if c.DoNotDeploy {
			partition = "(not deployed)"
		} else if c.Paused {
			name += " (paused)"
		}
		fmt.Fprintf(w, "  %s\t%s\t%s\t%s\n", name, partition, cmp.Or(c.Namespace, "-"), cmp.Or(text.Message(strings.Join(c.Customizations, ", ")), "-"))
	}
	for _, c := range b.Clusters {
		if c.Error != "" {
			fmt.Fprintf(w, "  mistake for %s: %s\n", text.Message(c.Name), c.Error)
		}
	}
}

// WriteObjects prints the rendered objects as YAML documents, each under a comment that says whose it is.
func (p *Plan) WriteObjects(w io.Writer) error {
	for _, b := range p.Bundles {
		for _, c := range b.Clusters {
			for _, object := range c.Objects {
				document, err := yaml.Marshal(object.Object)
				if err == nil {
					_, err = fmt.Fprintf(w, "---\n# Bundle %s on cluster %s\n%s", b.Name, text.Message(c.Name), document)
				}
				if err != nil {
					return err
				}
			}
		}
	}
	return nil
}
