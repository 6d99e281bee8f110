package main

import (
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/text"
)

func marketCommands(g *globals) []*cobra.Command {
	command := &cobra.Command{
		Use:   "market",
		Short: "Work with the compute market's records",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	command.AddCommand(newMarketVerifyCommand(g))
	return []*cobra.Command{command}
}

func newMarketVerifyCommand(g *globals) *cobra.Command {
	var repo string
	command := &cobra.Command{
		Use:   "verify FILE --repo DID",
		Short: "Check a record's inline signatures, offline",
		Long: `Check a record's inline signatures, offline. Exits 0 if one holds, else 1 with the reason.

FILE is JSON: a record, or an object with the record under "value", as getRecord
answers. "-" reads standard input. A signature holds in one repository only: --repo
names it, and may be left out when FILE has the record's "uri".

This shows which key signed the record. It does not show whose key that is.`,
		Example: `  tender market verify bid.json --repo did:plc:ewvi7nxzyoun6zhxrhs64oiz
  curl -s "$PDS/xrpc/com.atproto.repo.getRecord?repo=$DID&collection=$NSID&rkey=$KEY" | tender market verify -`,
		Args: cobra.ExactArgs(1),
		ValidArgsFunction: func(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
			if len(args) > 0 {
				return nil, cobra.ShellCompDirectiveNoFileComp
			}
			return []string{"json"}, cobra.ShellCompDirectiveFilterFileExt
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			name, input := "standard input", cmd.InOrStdin()
			if args[0] != "-" {
				file, err := os.Open(args[0])
				if err != nil {
					return err
				}
				defer file.Close()
				name, input = args[0], file
			}
			result, err := market.VerifyFile(input, repo)
			if err != nil {
				return fmt.Errorf("%s: %s", name, text.Message(err.Error()))
			}
			return g.output.Print(cmd.OutOrStdout(), result, func(w io.Writer) {
				fmt.Fprintf(w, "Signature:\tvalid\nType:\t%s\nRepository:\t%s\nKey:\t%s\n", text.Message(result.Type), result.Repo, result.Key)
				if result.Issuer != "" {
					fmt.Fprintf(w, "Issuer:\t%s (as the record claims)\n", text.Message(result.Issuer))
				}
			})
		},
	}
	command.Flags().StringVar(&repo, "repo", "", "DID of the repository that holds the record")
	cobra.CheckErr(command.RegisterFlagCompletionFunc("repo", cobra.NoFileCompletions))
	return command
}
