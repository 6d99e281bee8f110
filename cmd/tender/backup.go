package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kcp-tender/tender/internal/provider"
)

func newBackupCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use:   "backup FILE",
		Short: "Save the exports' identities and the attestation key",
		Long: `Backup writes the keys that cannot be made again to a new file that only you may read,
or with "-" to standard output. Without an export's identity, its tenants' objects are
out of reach. The file is not encrypted, and does not hold the objects themselves.`,
		Example: `  tender backup tender-keys.json
  tender backup - | gpg --symmetric --output tender-keys.json.gpg`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg, err := g.Config()
			if err != nil {
				return err
			}
			backup, lost, err := provider.TakeBackup(cmd.Context(), cfg)
			if err != nil {
				return err
			}
			if len(backup.Names()) > 0 {
				err = writeBackup(cmd.OutOrStdout(), g, backup, args[0])
			}
			if err == nil && len(lost) > 0 {
				err = fmt.Errorf("not saved, because the workspace no longer has the key in use: %s; keep your earlier backup, and restore it", strings.Join(lost, ", "))
			}
			return err
		},
	}
}

func writeBackup(out io.Writer, g *globals, backup *provider.Backup, file string) error {
	if file == "-" {
		return backup.Encode(out)
	}
	if err := backup.WriteFile(file); err != nil {
		return err
	}
	result := struct {
		File  string   `json:"file"`
		Saved []string `json:"saved"`
	}{file, backup.Names()}
	return g.output.Print(out, result, func(w io.Writer) {
		fmt.Fprintf(w, "Saved the keys of %s to %s. Keep it secret.\n", strings.Join(result.Saved, ", "), file)
	})
}

func newRestoreCommand(g *globals) *cobra.Command {
	var opts provider.RestoreOptions
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Put back the keys that backup saved",
		Long: `Restore puts the keys from a backup, or with "-" from standard input, in the current
workspace. An export that is gone takes its identity back when you next install or
publish it. One that has another identity by now is re-created, unless tenants have
stored objects under that one. No key is destroyed.`,
		Example: `  tender restore tender-keys.json && tender install
  gpg --decrypt tender-keys.json.gpg | tender restore -`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			backup, err := readBackup(cmd.InOrStdin(), args[0])
			if err != nil {
				return fmt.Errorf("reading the backup %s: %w", args[0], err)
			}
			cfg, err := g.Config()
			if err != nil {
				return err
			}
			opts.Progress = cmd.ErrOrStderr()
			results, err := provider.Restore(cmd.Context(), cfg, backup, opts)
			if len(results) == 0 {
				return err
			}
			return errors.Join(err, g.output.Print(cmd.OutOrStdout(), results, func(w io.Writer) {
				for _, result := range results {
					result.Write(w)
				}
			}))
		},
	}
	cmd.Flags().BoolVar(&opts.Force, "force", false, "replace an identity even if tenants have stored objects under it")
	cmd.Flags().DurationVar(&opts.RolloutWait, "wait", provider.DefaultRolloutWait, "how long to wait for the last binding to follow")
	return cmd
}

func readBackup(stdin io.Reader, name string) (*provider.Backup, error) {
	if name == "-" {
		return provider.ReadBackup(stdin)
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return provider.ReadBackup(file)
}
