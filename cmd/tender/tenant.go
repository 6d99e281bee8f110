package main

import "github.com/spf13/cobra"

func tenantCommands(g *globals) []*cobra.Command {
	return []*cobra.Command{newBindCommand(g), newBidCommand(g), newAppCommand(g), newFleetCommand(g), newAgentCommand(g)}
}
