package main

import (
	"os"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/yaml"
)

func TestRunTakesTheArgumentsOfTheDeployment(t *testing.T) {
	data, err := os.ReadFile("../../config/deploy/deployment.yaml")
	require.NoError(t, err)
	var deployment appsv1.Deployment
	require.NoError(t, yaml.Unmarshal(data, &deployment))
	cmd, flags, err := newRootCommand().Find(deployment.Spec.Template.Spec.Containers[0].Args)
	require.NoError(t, err)
	require.Equal(t, "tender run", cmd.CommandPath())
	require.NoError(t, cmd.ParseFlags(flags))
}

func TestTheManualListsEveryFlagOfRun(t *testing.T) {
	manual, err := os.ReadFile("../../docs/running.md")
	require.NoError(t, err)
	newRunCommand(&globals{}).Flags().VisitAll(func(flag *pflag.Flag) {
		if !strings.Contains(string(manual), "| `--"+flag.Name+"`") {
			t.Errorf("docs/running.md lacks a row for --%s", flag.Name)
		}
	})
}
