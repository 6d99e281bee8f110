package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/kcp-tender/tender/internal/provider"
)

// completionTimeout keeps an unreachable kcp from hanging the user's shell.
const completionTimeout = 3 * time.Second

func providerCommands(g *globals) []*cobra.Command {
	return []*cobra.Command{
		newInstallCommand(g),
		newStatusCommand(g),
		newPublishCommand(g),
		newRollbackCommand(g),
		newBackupCommand(g),
		newRestoreCommand(g),
		newUninstallCommand(g),
	}
}

// addChangeFlags adds the flags of the commands that move an export.
func addChangeFlags(cmd *cobra.Command, opts *provider.ChangeOptions) {
	flags := cmd.Flags()
	flags.BoolVar(&opts.DryRun, "dry-run", false, "check and report, and change nothing")
	flags.BoolVar(&opts.Force, "force", false, "go on even if tenants' stored objects would be refused or lose fields")
	flags.DurationVar(&opts.RolloutWait, "wait", provider.DefaultRolloutWait, "how long to wait for the last binding to follow")
}

// reportChanges sends progress to standard error and, for people, each export's checks to standard output as they end.
func reportChanges(cmd *cobra.Command, g *globals, opts *provider.ChangeOptions) {
	opts.Progress = cmd.ErrOrStderr()
	if g.output == "" {
		opts.Checked = func(change *provider.Change) { change.WriteChecks(cmd.OutOrStdout()) }
	}
}

// printChange prints the report, if any, that came with err, and returns err.
func printChange(cmd *cobra.Command, g *globals, change *provider.Change, dryRun bool, err error) error {
	if change == nil {
		return err
	}
	return errors.Join(err, g.output.Print(cmd.OutOrStdout(), change, func(w io.Writer) {
		switch {
		case err != nil:
		case dryRun:
			fmt.Fprintln(w, "Dry run: nothing was changed.")
		default:
			change.WriteOutcome(w)
		}
	}))
}

// completeExports offers the exports of the current workspace.
func completeExports(g *globals) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
		cfg, err := g.Config()
		if err != nil {
			return nil, cobra.ShellCompDirectiveError
		}
		cfg.Timeout = completionTimeout
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		names, err := provider.ExportNames(ctx, cfg)
		if err != nil {
			return nil, cobra.ShellCompDirectiveError
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

// completeBuiltInExports offers the exports that this release can install.
func completeBuiltInExports(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	catalog, err := provider.BuiltIn()
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	return catalog.Names(), cobra.ShellCompDirectiveNoFileComp
}
