package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kcp-tender/tender/internal/fleetcluster"
)

func newFleetRegisterCommand(g *globals) *cobra.Command {
	var (
		options  fleetcluster.Options
		selector string
		toSet    []string
		timeout  time.Duration
	)
	cmd := &cobra.Command{
		Use:   "register [WORKSPACE...]",
		Short: "Register the current workspace's children as Clusters",
		Long: `Register makes a Cluster for each child of the current workspace, or for those named.
The Cluster has the child's name and labels. Its kubeconfig is that of a service account,
tender-deployer/deployer, which is given every right in that child and none elsewhere.

Run it again after adding or labelling workspaces. It never removes a Cluster or a label.`,
		Example: `  tender fleet register --default-group
  tender fleet register eu-1 eu-2 --label ring=canary
  tender fleet register --selector env=prod --namespace production`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			options.Names = args
			if options.Selector, err = labels.Parse(selector); err != nil {
				return fmt.Errorf("--selector: %w", err)
			}
			if options.Labels, err = labels.ConvertSelectorToLabelsMap(strings.Join(toSet, ",")); err != nil {
				return fmt.Errorf("--label: write it as KEY=VALUE: %w", err)
			}
			cfg, err := g.Config()
			if err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
			defer cancel()
			results, err := fleetcluster.Register(ctx, cfg, options)
			if len(results) == 0 {
				return err
			}
			return errors.Join(err, g.output.Print(cmd.OutOrStdout(), results, func(w io.Writer) {
				fmt.Fprintln(w, "CLUSTER\tWORKSPACE\tACTION\tLABELS")
				for _, result := range results {
					fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", result.Cluster, result.Workspace, result.Action, labels.FormatLabels(result.Labels))
				}
			}))
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&options.Namespace, "namespace", "n", fleetcluster.DefaultNamespace, "namespace of the Clusters, and of the GitRepos that target them")
	flags.StringVarP(&selector, "selector", "l", "", "register only the workspaces whose labels match")
	flags.StringSliceVar(&toSet, "label", nil, "KEY=VALUE to set on each Cluster; may be repeated")
	flags.BoolVar(&options.DefaultGroup, "default-group", false, "also create the ClusterGroup default, so that a GitRepo with no targets reaches every Cluster")
	flags.DurationVar(&timeout, "timeout", 10*time.Minute, "how long to wait for kcp")
	return cmd
}
