package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/kcp-tender/tender/internal/agent/account"
)

func newAgentAccountCommand(g *globals) *cobra.Command {
	var a account.Account
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "account NAME",
		Short: "Create a host's service account, and print its kubeconfig",
		Long: `Create a service account for the agent on one host, with the rights of the jobs
that you name and no others, and print its kubeconfig. Keep that secret.

Run it again to print the same kubeconfig, or to change the jobs. To revoke it:

  kubectl delete serviceaccount --namespace ` + account.Namespace + ` NAME`,
		Example:           `  (umask 077; tender agent account rack1 --images --vms > rack1.kubeconfig)`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			config, err := g.Config()
			if err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
			defer cancel()
			a.Name = args[0]
			kubeconfig, err := a.Ensure(ctx, config)
			if err != nil {
				return err
			}
			_, err = cmd.OutOrStdout().Write(kubeconfig)
			return err
		},
	}
	cmd.Flags().BoolVar(&a.Images, "images", false, "let the host remove images")
	cmd.Flags().BoolVar(&a.VMs, "vms", false, "let the host run ComputeVMs")
	cmd.Flags().DurationVar(&timeout, "timeout", 2*time.Minute, "how long to wait for kcp")
	return cmd
}
