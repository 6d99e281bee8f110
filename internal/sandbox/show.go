package sandbox

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// A suggestion is a command to try, and what it does.
type suggestion struct{ command, does string }

// show says that the sandbox is ready, runs the demos, and suggests what to try.
func (s *sandbox) show(ctx context.Context) {
	fmt.Fprintf(s.Out, "Ready: kcp is at %s, and the kubeconfigs of admin, %s are in %s\n",
		s.kcp.Admin().Host, strings.Join(tenantNames, " and "), s.Dir)
	for _, peer := range s.peers {
		if !s.Demo {
			break
		}
		err := peer.demo(ctx, s)
		if ctx.Err() != nil {
			return
		}
		// A user's edits can stop a demo, and must not cost them the sandbox.
		if err != nil {
			fmt.Fprintf(s.Progress, "\nThe demo of %s stopped: %v\nThe sandbox is still up; its log is %s.\n", peer.export(), err, s.folder.path(logFile))
		}
	}

	fmt.Fprintf(s.Out, "\nTry this in another terminal, as %s:\n", tenantNames[0])
	s.suggest(suggestion{command: "export KUBECONFIG=" + shellWord(s.kubeconfig(tenantNames[0]))})
	for _, peer := range s.peers {
		s.suggest(peer.suggestions(s)...)
	}
	fmt.Fprintln(s.Out, "\nOr look around as the administrator, with kcp's plugin for kubectl:")
	s.suggest(
		suggestion{command: "export KUBECONFIG=" + shellWord(s.kubeconfig("admin"))},
		suggestion{"kubectl ws tree", "the workspaces"},
		suggestion{"kubectl ws :" + providerPath.String() + " && kubectl get apiexports", "what the provider offers"},
		suggestion{"kubectl ws :" + rootPath.Join(tenantNames[1]).String() + " && kubectl get apibindings", "what a tenant has bound"},
	)
	fmt.Fprintln(s.Out, "\nCtrl-C stops the sandbox.")
}

func (s *sandbox) suggest(suggestions ...suggestion) {
	for _, try := range suggestions {
		if try.does == "" {
			fmt.Fprintf(s.Out, "  %s\n", try.command)
			continue
		}
		fmt.Fprintf(s.Out, "  %-56s # %s\n", try.command, try.does)
	}
}

// command spells a subcommand of `tender dev` for this sandbox, as the user would type it.
func (s *sandbox) command(subcommand string) string {
	command := program() + " dev " + subcommand
	if filepath.Clean(s.Dir) != DefaultDir {
		command += " --dir " + shellWord(s.Dir)
	}
	return command
}

func program() string { return shellWord(os.Args[0]) }

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// shellWord quotes s if a shell would not take it as one word.
func shellWord(s string) string {
	if plainWord.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
