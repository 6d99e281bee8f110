package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/kcp-tender/tender/internal/printer"
	"github.com/kcp-tender/tender/internal/schema"
)

func schemaCommands(g *globals) []*cobra.Command {
	command := &cobra.Command{
		Use:   "schema",
		Short: "Turn schemas into APIResourceSchemas, and compare them",
		Args:  cobra.NoArgs,
		RunE:  func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(newSchemaImportCommand(g), newSchemaDiffCommand(g))
	return []*cobra.Command{command}
}

func newSchemaImportCommand(g *globals) *cobra.Command {
	var options schema.Options
	command := &cobra.Command{
		Use:   "import FILE...",
		Short: "Print the APIResourceSchemas for CRDs, OpenAPI definitions or JSON Schemas",
		Long: `Print an APIResourceSchema for each kind in the files, which may hold CRDs,
APIResourceSchemas, OpenAPI v2 or v3 definitions, or JSON Schemas. A FILE may be
a folder, or - for standard input. A schema that describes a file rather than a
kind becomes the spec of the kind that --kind names.

What is valid under the source is valid under the result. Each constraint that
had to be loosened for that is reported on standard error.`,
		Example: `  tender schema import config/crd/ | kubectl create -f -
  tender schema import swagger.json --kind Application
  tender schema import settings.schema.json --group example.com --kind Settings`,
		Args:              schemaArgs(func(n int) bool { return n > 0 }, "name at least one file or folder, or - for standard input"),
		ValidArgsFunction: cobra.FixedCompletions(schema.Extensions, cobra.ShellCompDirectiveFilterFileExt),
		RunE: func(command *cobra.Command, paths []string) error {
			result, err := schema.ImportFiles(paths, command.InOrStdin(), options)
			if err != nil {
				return err
			}
			notes := bufio.NewWriter(command.ErrOrStderr())
			result.WriteNotes(notes)
			if err := notes.Flush(); err != nil {
				return err
			}
			if g.output == printer.JSON {
				return schema.WriteJSON(command.OutOrStdout(), result.Schemas...)
			}
			return schema.WriteYAML(command.OutOrStdout(), result.Schemas...)
		},
	}
	options.AddFlags(command)
	return command
}

func newSchemaDiffCommand(g *globals) *cobra.Command {
	var options schema.Options
	command := &cobra.Command{
		Use:   "diff OLD NEW",
		Short: "List the changes between two schemas as safe, warning or breaking",
		Long: `List what would change for tenants, and exit with 1 if a change is breaking.
OLD and NEW may each be anything that "tender schema import" takes, and are
compared as kcp would serve them. The schemas need not name a group or a kind.`,
		Example: `  tender schema diff old/widgets.yaml new/widgets.yaml
  git show HEAD:settings.schema.json | tender schema diff - settings.schema.json`,
		Args:              schemaArgs(func(n int) bool { return n == 2 }, "name the old schema and the new one"),
		ValidArgsFunction: cobra.FixedCompletions(schema.Extensions, cobra.ShellCompDirectiveFilterFileExt),
		RunE: func(command *cobra.Command, paths []string) error {
			changes, err := schema.DiffFiles(paths[0], paths[1], command.InOrStdin(), options)
			if err != nil {
				return err
			}
			// Programs get an empty list rather than null.
			changes = append([]schema.Change{}, changes...)
			if err := g.output.Print(command.OutOrStdout(), changes, func(w io.Writer) { schema.WriteChanges(w, changes) }); err != nil {
				return err
			}
			if breaking := len(schema.Only(schema.Breaking, changes)); breaking > 0 {
				return fmt.Errorf("breaking changes: %d of %d", breaking, len(changes))
			}
			return nil
		},
	}
	options.AddFlags(command)
	return command
}

func schemaArgs(accepts func(count int) bool, advice string) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if !accepts(len(args)) {
			return errors.New(advice + ": " + command.UseLine())
		}
		return nil
	}
}
