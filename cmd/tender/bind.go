package main

import "github.com/spf13/cobra"

func tenantCommands(*globals) []*cobra.Command { return nil }
