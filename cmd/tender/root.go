package main

import (
	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kcp-tender/tender/internal/connect"
	"github.com/kcp-tender/tender/internal/printer"
)

// globals are the flags that every command takes.
type globals struct {
	connect.Flags
	output printer.Format
}

func newRootCommand() *cobra.Command {
	// Commands that log put a logger in their context; the rest stay quiet.
	log.SetLogger(logr.Discard())

	var g globals
	root := &cobra.Command{
		Use:   "tender",
		Short: "A multi-tenant service provider for kcp",
		Long: `Tender publishes APIs through kcp APIExports and runs their controllers in every
workspace that binds them. To try it on this machine, run "tender dev".`,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	flags := root.PersistentFlags()
	flags.StringVar(&g.Kubeconfig, "kubeconfig", "", "kubeconfig file (default $KUBECONFIG, then ~/.kube/config)")
	flags.StringVar(&g.Context, "context", "", "kubeconfig context to use")
	flags.StringVar(&g.Workspace, "workspace", "", "workspace to act on, such as root:alice (default: the current one)")
	flags.VarP(&g.output, "output", "o", "output format: json or yaml")
	cobra.CheckErr(root.RegisterFlagCompletionFunc("output",
		cobra.FixedCompletions([]string{"json", "yaml"}, cobra.ShellCompDirectiveNoFileComp)))

	addGroup(root, "Trying it out:", sandboxCommands(&g)...)
	addGroup(root, "For providers:", append(providerCommands(&g), newRunCommand(&g))...)
	addGroup(root, "For tenants:", tenantCommands(&g)...)
	addGroup(root, "Working on files:", append(schemaCommands(&g), marketCommands(&g)...)...)
	root.AddCommand(newVersionCommand(&g))
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	if !root.ContainsGroup(title) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
	}
	for _, command := range commands {
		command.GroupID = title
		root.AddCommand(command)
	}
}
