package main

import "github.com/spf13/cobra"

func schemaCommands(*globals) []*cobra.Command { return nil }
