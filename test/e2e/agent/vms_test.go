package agent

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/agent/qemu/qemutest"
	"github.com/kcp-tender/tender/internal/sandbox/cri"
	"github.com/kcp-tender/tender/internal/sandbox/localmarket/fault"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/chaos"
)

// strangers is in every text of a test's ComputeVM, and must reach no command line.
const strangers = "../x,file=y -drive"

func (w tenant) order(name string, cpus int64) *api.ComputeVM {
	vm := &api.ComputeVM{ObjectMeta: named(name), Spec: api.ComputeVMSpec{
		Requester: strangers, Role: strangers, Network: strangers, Country: strangers, Region: strangers, UserData: []byte(strangers),
		Payload: api.RecordRef{URI: "at://did:plc:requester/com.example.vm/1", CID: "bafyreie5737gdxlw5i64vzichcalba3z2v5n6icifvx5xytvske7mr3hpm"},
		CPUs:    cpus, Memory: resource.MustParse("256Mi"), Disk: new(resource.MustParse("1Gi")),
	}}
	require.NoError(w.t, w.Client.Create(w.t.Context(), vm))
	return vm
}

func (w tenant) vm(vm *api.ComputeVM, what string, done func(*api.ComputeVM) bool) *api.ComputeVM {
	w.t.Helper()
	return framework.WaitFor(w.t, w.Client, &api.ComputeVM{ObjectMeta: named(vm.Name)}, what, done)
}

func (w tenant) phase(vm *api.ComputeVM, phase api.ComputeVMPhase) *api.ComputeVM {
	w.t.Helper()
	return w.vm(vm, string(phase), func(vm *api.ComputeVM) bool { return vm.Status.Phase == phase })
}

func (w tenant) end(vm *api.ComputeVM) {
	w.t.Helper()
	require.NoError(w.t, w.Client.Delete(w.t.Context(), vm))
	framework.WaitGone(w.t, w.Client, &api.ComputeVM{ObjectMeta: named(vm.Name)})
}

func TestTwoAgentsRaceForOneVM(t *testing.T) {
	w := newTenant(t, marketProvider)
	hosts := map[string]qemutest.Installation{"a": qemutest.Install(t), "b": qemutest.Install(t)}
	var claims []*fault.Injected
	for name, host := range hosts {
		line := w.line(name, "--vms")
		claims = append(claims, line.Inject(fault.Fault{Methods: chaos.Writes, Collection: "computevms/status", Hang: true}))
		w.agent(name, line.Kubeconfig, host.Flags()...)
	}
	vm := w.order("prize", 2)
	w.until("both claims are on their way", func() bool { return claims[0].Hits() > 0 && claims[1].Hits() > 0 })
	claims[0].Clear()
	winner := w.phase(vm, api.VMRunning).Status.Host
	claims[1].Clear()

	// The loser takes the next one only when it has finished with the first.
	loser := w.phase(w.order("consolation", 2), api.VMRunning).Status.Host
	require.ElementsMatch(t, []string{"a", "b"}, []string{winner, loser})
	require.Equal(t, winner, w.phase(vm, api.VMRunning).Status.Host)
	require.True(t, qemutest.Alive(hosts[winner].Guest(string(vm.UID)).PID(t)))
	require.NoDirExists(t, string(hosts[loser].Guest(string(vm.UID))))
}

func TestAHostTakesWhatFitsAndSaysWhyNotTheRest(t *testing.T) {
	w := newTenant(t, marketProvider)
	host := qemutest.Install(t)
	// The other job's export is not bound here. A stand-in forwards no port.
	agent := w.agent("small", w.account("small", "--images", "--vms"), append(host.Flags(),
		"--cri-socket", newRuntime(t, cri.NewState()).Socket, "--vm-network", "inbound", "--vm-forward", "127.0.0.1:2200")...)
	agent.WaitForLog(t, "waits until the workspace binds eraser.sh")
	refused := func(vm *api.ComputeVM) bool { return len(vm.Status.Refusals) > 0 }

	first := w.phase(w.order("first", 2), api.VMRunning)
	guest := host.Guest(string(first.UID))
	require.Equal(t, "127.0.0.1:2200", first.Status.Address)
	require.Contains(t, guest.Args(t), "-smp 2 -m 256M")
	require.NotContains(t, guest.Args(t), "../x")
	require.Contains(t, guest.Read(t, "seed.img"), strangers)

	large := w.vm(w.order("large", 8), "refused", refused)
	require.Equal(t, api.VMPending, large.Status.Phase)
	require.Equal(t, []api.VMRefusal{{Host: "small", Reason: api.VMBeyondLimits, Message: "it asks for 8 CPUs, and the limit is 2"}}, large.Status.Refusals)
	second := w.vm(w.order("second", 1), "refused", refused)
	require.Equal(t, api.VMNoRoom, second.Status.Refusals[0].Reason)

	pid := guest.PID(t)
	w.end(first)
	require.NoDirExists(t, string(guest), "the disk goes before the object does")
	w.until("QEMU has ended", func() bool { return !qemutest.Alive(pid) })
	require.Empty(t, w.phase(second, api.VMRunning).Status.Refusals)

	host.Guest(string(second.UID)).PowerOff(t)
	over := func(vm *api.ComputeVM) bool { return vm.Status.Phase == api.VMFailed && len(vm.Finalizers) == 0 }
	require.Equal(t, "the guest powered off", w.vm(second, "failed and let go", over).Status.Message)
	host.Fail(t, "-smp", "cannot set up guest memory")
	require.Contains(t, w.vm(w.order("third", 1), "failed and let go", over).Status.Message, "cannot set up guest memory")
	left, err := os.ReadDir(host.StateDir + "/vms")
	require.NoError(t, err)
	require.Empty(t, left)
	require.Equal(t, large.ResourceVersion, w.phase(large, api.VMPending).ResourceVersion, "a refusal is written once")

	w.agent("big", w.account("big", "--vms"), append(qemutest.Install(t).Flags(), "--vm-cpus", "8")...)
	require.Equal(t, "big", w.phase(large, api.VMRunning).Status.Host)
}

func TestMachinesOutliveTheAgentAndItsConnection(t *testing.T) {
	w := newTenant(t, marketProvider)
	host, line := qemutest.Install(t), w.line("one", "--vms")
	agent := w.agent("one", line.Kubeconfig, append(host.Flags(), "--vm-cpus", "3")...)
	kept, orphan := w.phase(w.order("kept", 1), api.VMRunning), w.phase(w.order("orphan", 1), api.VMRunning)

	// The agent dies between booting a machine and reporting it.
	report := line.Inject(fault.Fault{Methods: chaos.Writes, Disconnect: true, Match: func(call fault.Call) bool {
		return strings.Contains(string(call.Body), "Running")
	}})
	unreported := w.order("unreported", 1)
	w.until("the report is lost", func() bool { return report.Hits() > 0 })
	agent.Kill()
	report.Clear()
	pids := map[*api.ComputeVM]int{}
	for _, vm := range []*api.ComputeVM{kept, orphan, unreported} {
		pids[vm] = host.Guest(string(vm.UID)).PID(t)
	}
	require.NoError(t, w.Client.Patch(t.Context(), orphan, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))))
	w.end(orphan)

	outage := line.CutWatches("computevms")
	agent.Start(t)
	w.until("the agent has tried several times", func() bool { return outage.Hits() >= 4 })
	for vm, pid := range pids {
		require.True(t, qemutest.Alive(pid), "%s runs on while kcp is out of reach", vm.Name)
	}
	outage.End()
	w.phase(unreported, api.VMRunning)
	w.until("the orphan has ended, and its folder is gone", func() bool {
		_, err := os.Stat(string(host.Guest(string(orphan.UID))))
		return os.IsNotExist(err) && !qemutest.Alive(pids[orphan])
	})

	agent.Stop(t)
	for _, vm := range []*api.ComputeVM{kept, unreported} {
		require.Equal(t, pids[vm], host.Guest(string(vm.UID)).PID(t), "%s was adopted, not booted again", vm.Name)
		require.True(t, qemutest.Alive(pids[vm]))
	}
	require.Equal(t, kept.ResourceVersion, w.phase(kept, api.VMRunning).ResourceVersion, "adopting writes nothing")
	agent.Start(t)
	w.end(kept)
	w.until("the adopted machine has ended", func() bool { return !qemutest.Alive(pids[kept]) })
}
