package main

import "github.com/spf13/cobra"

func marketCommands(*globals) []*cobra.Command { return nil }
