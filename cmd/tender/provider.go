package main

import "github.com/spf13/cobra"

func providerCommands(g *globals) []*cobra.Command {
	return []*cobra.Command{
		newInstallCommand(g),
	}
}
