// Package dev_test uses `tender dev` as a newcomer would.
package dev_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	socialweb "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/connect"
	"github.com/kcp-tender/tender/internal/sandbox"
	"github.com/kcp-tender/tender/test/framework"
)

const lastLine = "Ctrl-C stops the sandbox."

func TestMain(m *testing.M) { framework.Main(m) }

// Each start costs a kcp's start, so this is one story in which each step builds on the last.
func TestSandbox(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a sandbox")
	dev := framework.NewProcess(t, framework.Command{Args: []string{"dev", "--dir", dir}})
	dev.WaitForLog(t, "\nReady")
	// These clients are made once: a kubeconfig must stay good across restarts.
	alice, bob := as(t, dir, "alice", ""), as(t, dir, "bob", "")
	step := func(name string, f func(*testing.T)) {
		if !t.Run(name, f) {
			t.FailNow()
		}
	}
	tenderDev := func(t *testing.T, args ...string) framework.Result {
		return framework.Tender(t, append([]string{"dev", "--dir", dir}, args...)...)
	}

	step("the demo shows every ending, and they are real", func(t *testing.T) {
		requireDemo(t, dev.WaitForLog(t, lastLine))
		var phases []socialweb.BidPhase
		for _, bid := range append(bids(t, alice), bids(t, bob)...) {
			phases = append(phases, bid.Status.Phase)
		}
		require.ElementsMatch(t, []socialweb.BidPhase{socialweb.PhaseWon, socialweb.PhaseLost, socialweb.PhaseExpired}, phases)
	})

	step("tenants are kept apart, and the administrator is not", func(t *testing.T) {
		for _, workspace := range []string{"root:bob", "root:provider"} {
			err := as(t, dir, "alice", workspace).List(t.Context(), &corev1.SecretList{})
			require.True(t, apierrors.IsForbidden(err), "%s: %v", workspace, err)
			require.NoError(t, as(t, dir, "admin", workspace).List(t.Context(), &corev1.SecretList{}))
		}
	})

	step("a second sandbox in the folder is refused", func(t *testing.T) {
		tenderDev(t).Fails(t, "already running")
	})

	step("both Bidders answer RFPs", func(t *testing.T) {
		for _, c := range []client.Client{alice, bob} {
			bidder := defaultBidder(t, c)
			require.True(t, meta.IsStatusConditionTrue(bidder.Status.Conditions, socialweb.ConditionReady))
			require.EqualValues(t, 50, *bidder.Spec.Capacity.Contracts)
		}
		var outcomes sandbox.Outcomes
		require.NoError(t, json.Unmarshal([]byte(tenderDev(t, "rfp", "--count=2", "--window=1s", "-o=json").Succeeds(t)), &outcomes))
		require.Len(t, outcomes, 2)
		for _, outcome := range outcomes {
			framework.Eventually(t, "one Bid has won and one has lost", func(context.Context) error {
				var phases []socialweb.BidPhase
				for _, bid := range append(bids(t, alice), bids(t, bob)...) {
					if bid.Spec.RFP == outcome.RFP {
						phases = append(phases, bid.Status.Phase)
					}
				}
				if slices.Sort(phases); !slices.Equal(phases, []socialweb.BidPhase{socialweb.PhaseLost, socialweb.PhaseWon}) {
					return fmt.Errorf("the phases are %v", phases)
				}
				return nil
			})
		}
	})

	byHand := &socialweb.Bid{}
	step("a Bid by hand wins", func(t *testing.T) {
		require.NoError(t, yaml.UnmarshalStrict([]byte(tenderDev(t, "rfp", "--by-hand").Succeeds(t)), byHand))
		require.NoError(t, bob.Create(t.Context(), byHand))
		framework.WaitFor(t, bob, byHand, "has a machine", func(b *socialweb.Bid) bool { return b.Status.ComputeVM != "" })
		require.False(t, slices.ContainsFunc(bids(t, alice), func(b socialweb.Bid) bool { return b.Spec.RFP == byHand.Spec.RFP }))
	})

	before := append(bids(t, alice), bids(t, bob)...)
	step("Ctrl-C leaves no process", func(t *testing.T) {
		edit := client.RawPatch(types.MergePatchType, []byte(`{"spec": {"capacity": {"contracts": 7}}}`))
		require.NoError(t, alice.Patch(t.Context(), defaultBidder(t, alice), edit))
		if runtime.GOOS == "linux" {
			require.Len(t, processesIn(dir), 2, "tender and kcp")
		}
		dev.Signal(t, os.Interrupt)
		require.NoError(t, dev.Wait(t))
		require.Empty(t, processesIn(dir))
		tenderDev(t, "rfp").Fails(t, "is not running")
	})

	dev.Start(t)
	step("a second start finds the same objects, and shows the demo again", func(t *testing.T) {
		requireDemo(t, dev.WaitForLog(t, lastLine))
		require.EqualValues(t, 7, *defaultBidder(t, alice).Spec.Capacity.Contracts)
		after := append(bids(t, alice), bids(t, bob)...)
		for _, was := range before {
			require.True(t, slices.ContainsFunc(after, func(is socialweb.Bid) bool {
				return is.UID == was.UID && is.Status.Phase == was.Status.Phase
			}), was.Name)
		}
	})

	step("the requester ends a contract from before the restart", func(t *testing.T) {
		require.Contains(t, tenderDev(t, "end", byHand.Name).Succeeds(t), "bob")
		framework.WaitFor(t, bob, byHand, "has finished", func(b *socialweb.Bid) bool { return b.Status.Timings.FinishedAt != "" })
		tenderDev(t, "end", byHand.Spec.RFP.URI).Fails(t, "has ended already")
		tenderDev(t, "end", "no-such-bid").Fails(t, "no Bid has the name")
	})

	step("kcp dies with a sandbox that is killed", func(t *testing.T) {
		if runtime.GOOS != "linux" {
			t.Skip("only Linux can tie a child to its parent")
		}
		dev.Kill()
		framework.Eventually(t, "kcp is gone", func(context.Context) error {
			if left := processesIn(dir); len(left) > 0 {
				return fmt.Errorf("still running: %q", left)
			}
			return nil
		})
	})
	log, err := os.ReadFile(filepath.Join(dir, "tender.log"))
	require.NoError(t, err)
	require.NotContains(t, string(log), "Observed a panic")
}

func requireDemo(t *testing.T, output string) {
	t.Helper()
	inOrder := []string{
		"\nReady", "Published", "(Won.*Lost|Lost.*Won)", `submit \d failed`, `submit \d reached`, "Won",
		"Expired", "the contract has ended", "  deleted", "kubectl get", "kubectl ws",
	}
	require.Regexp(t, regexp.MustCompile("(?s)"+strings.Join(inOrder, ".*")), output)
	require.NotContains(t, output, "stopped:")
}

func as(t *testing.T, dir, user, workspace string) client.Client {
	t.Helper()
	cfg, err := connect.Flags{Kubeconfig: filepath.Join(dir, user+".kubeconfig"), Workspace: workspace}.Config()
	require.NoError(t, err)
	c, err := connect.Client(cfg, socialweb.AddToScheme)
	require.NoError(t, err)
	return c
}

func bids(t *testing.T, c client.Client) []socialweb.Bid {
	t.Helper()
	var list socialweb.BidList
	require.NoError(t, c.List(t.Context(), &list))
	return list.Items
}

func defaultBidder(t *testing.T, c client.Client) *socialweb.Bidder {
	t.Helper()
	bidder := &socialweb.Bidder{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
	require.NoError(t, c.Get(t.Context(), client.ObjectKeyFromObject(bidder), bidder))
	return bidder
}

// processesIn lists the command lines that name dir. It finds none on a system without /proc.
func processesIn(dir string) (found []string) {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline") // The pattern is valid.
	for _, path := range paths {
		if line, err := os.ReadFile(path); err == nil && strings.Contains(string(line), dir) {
			found = append(found, string(line))
		}
	}
	return found
}
