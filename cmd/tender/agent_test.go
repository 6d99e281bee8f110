package main

import (
	"io"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheAgentsUnitUsesItsFlagsAndSparesItsMachines(t *testing.T) {
	setting := func(file, name string) string {
		data, err := os.ReadFile("../../config/agent/" + file)
		require.NoError(t, err)
		match := regexp.MustCompile(`(?m)^` + name + `=(.*)$`).FindSubmatch(data)
		require.NotNil(t, match, name)
		return string(match[1])
	}
	require.Equal(t, "process", setting("tender-agent.service", "KillMode"))
	line := strings.Replace(setting("tender-agent.service", "ExecStart"), "$FLAGS", setting("flags", "FLAGS"), 1)
	cmd, flags, err := newRootCommand().Find(strings.Fields(line)[1:])
	require.NoError(t, err)
	require.Equal(t, "agent", cmd.Name())
	require.NoError(t, cmd.ParseFlags(flags))
}

func TestTheAgentRefusesWrongFlagsBeforeItConnects(t *testing.T) {
	for flags, want := range map[string]string{
		"":                                  "the agent has no job",
		"--cri-socket tcp://127.0.0.1:1":    "is not a unix socket",
		"--cri-socket x --name Rack_1":      "is not a host's name",
		"--cri-socket x --label a=b/c":      "--label",
		"--cri-socket x --sandbox-image A*": "is not an image's name",
		"--vm-image x --vm-memory lots":     "is not a size",
		"--vm-image x --vm-forward 2200":    "write it like",
	} {
		root := newRootCommand()
		root.SetArgs(append([]string{"agent", "--kubeconfig", os.DevNull, "--name", "a"}, strings.Fields(flags)...))
		root.SetOut(io.Discard)
		require.ErrorContains(t, root.ExecuteContext(t.Context()), want, flags)
	}
}
