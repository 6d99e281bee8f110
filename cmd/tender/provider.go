package main

import "github.com/spf13/cobra"

func providerCommands(*globals) []*cobra.Command { return nil }
