package main

import "github.com/spf13/cobra"

func newFleetCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fleet",
		Short: "Register workspaces as Clusters, and plan a repository's rollout over them",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newFleetRegisterCommand(g), newFleetPlanCommand(g))
	return cmd
}
