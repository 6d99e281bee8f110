package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleetapi "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/internal/connect"
	"github.com/kcp-tender/tender/internal/fleet/plan"
)

type fleetPlanFlags struct {
	question plan.Question
	files    []string
	offline  bool
	timeout  time.Duration
}

func newFleetPlanCommand(g *globals) *cobra.Command {
	var f fleetPlanFlags
	cmd := &cobra.Command{
		Use:   "plan DIR",
		Short: "Check a checkout's fleet.yaml files, and show what each cluster would get",
		Long: `Plan reads the checkout whose root is DIR, and shows which cluster would get which
customizations, and in which partition. It writes nothing, and exits with 1 if it
finds a mistake.

The GitRepo, Clusters and ClusterGroups come from the current workspace or, with
--filename or --offline, from files alone. If there is no GitRepo, plan assumes one
for the whole checkout and every cluster.

--render also fetches the charts and prints the objects. It reads no Secret and asks
no target cluster: charts are fetched anonymously, lack the values of valuesFrom,
and see Helm's default capabilities.`,
		Example: `  tender fleet plan .
  tender fleet plan . --offline
  tender fleet plan . -f gitrepo.yaml -f clusters.yaml
  tender fleet plan . --repo shop --cluster eu-1 --render`,
		Args: schemaArgs(func(n int) bool { return n == 1 }, "name the root of the checkout"),
		ValidArgsFunction: func(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
			if len(args) > 0 {
				return nil, cobra.ShellCompDirectiveNoFileComp
			}
			return nil, cobra.ShellCompDirectiveFilterDirs
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			f.question.Dir = args[0]
			return f.run(cmd, g)
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVarP(&f.files, "filename", "f", nil, "file of GitRepos, Clusters and ClusterGroups, or - for standard input; may be repeated")
	flags.BoolVar(&f.offline, "offline", false, "read no workspace, as with --filename")
	flags.StringVarP(&f.question.Namespace, "namespace", "n", "", "the GitRepo's namespace (default: any)")
	flags.StringVar(&f.question.Repo, "repo", "", "GitRepo that this is a checkout of (default: the only one)")
	flags.StringVar(&f.question.Cluster, "cluster", "", "show only this cluster")
	flags.StringVar(&f.question.Bundle, "bundle", "", "show only this bundle")
	flags.BoolVar(&f.question.Render, "render", false, "print the objects that each cluster would get")
	flags.StringSliceVar(&f.question.EgressAllow, "egress-allow", nil, `address ranges to fetch charts from although they are not public: CIDRs or "loopback"`)
	flags.DurationVar(&f.timeout, "timeout", 5*time.Minute, "how long to wait for kcp, charts and rendering")
	cobra.CheckErr(cmd.MarkFlagFilename("filename", "yaml", "yml", "json"))
	return cmd
}

func (f *fleetPlanFlags) run(cmd *cobra.Command, g *globals) error {
	ctx, cancel := context.WithTimeout(cmd.Context(), f.timeout)
	defer cancel()
	for _, file := range f.files {
		if err := f.question.Estate.AddFile(file, cmd.InOrStdin(), cmp.Or(f.question.Namespace, metav1.NamespaceDefault)); err != nil {
			return err
		}
	}
	if len(f.files) == 0 && !f.offline {
		if err := f.readWorkspace(ctx, g); err != nil {
			return fmt.Errorf("%w; to plan without a workspace, pass --offline or --filename", err)
		}
	}
	result, err := plan.Make(ctx, f.question)
	if err != nil {
		return err
	}
	if err := g.output.Print(cmd.OutOrStdout(), result, result.Write); err != nil {
		return err
	}
	if g.output == "" {
		if err := result.WriteObjects(cmd.OutOrStdout()); err != nil {
			return err
		}
	}
	if faults := result.Faults(); faults > 0 {
		return fmt.Errorf("bundles with mistakes: %d of %d", faults, len(result.Bundles))
	}
	return nil
}

func (f *fleetPlanFlags) readWorkspace(ctx context.Context, g *globals) error {
	cfg, err := g.Config()
	if err != nil {
		return err
	}
	kube, err := connect.Client(cfg, fleetapi.AddToScheme)
	if err != nil {
		return err
	}
	return f.question.Estate.AddWorkspace(ctx, kube, f.question.Namespace)
}
