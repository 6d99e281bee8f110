package main

import "github.com/spf13/cobra"

func tenantCommands(g *globals) []*cobra.Command {
	commands := []*cobra.Command{newBindCommand(g), newBidCommand(g)}
	for _, more := range moreTenantCommands {
		commands = append(commands, more(g))
	}
	return commands
}

var moreTenantCommands []func(*globals) *cobra.Command
