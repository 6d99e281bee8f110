//go:build interop

package agent

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/agent/qemu/qemutest"
	"github.com/kcp-tender/tender/internal/market"
	"github.com/kcp-tender/tender/internal/sandbox/requester"
	"github.com/kcp-tender/tender/test/framework"
	"github.com/kcp-tender/tender/test/framework/trading"
)

// A deal is an RFP that a tenant with an agent has won, and whose guest has booted.
type deal struct {
	trader   *trading.Trader
	buyer    *trading.Buyer
	contract *requester.Contract
	bid      string
	vm       *api.ComputeVM
	host     vmHost
	agent    *framework.Process
	guest    qemutest.Guest
	pid      int
	printed  string
}

func win(t *testing.T, vm market.VM, flags ...string) deal {
	floor := trading.Shared(t)
	d := deal{host: newVMHost(t), trader: floor.NewTrader(t), buyer: floor.NewBuyer(t)}
	d.agent = startAgent(t, d.trader.Workspace, "--vms", d.host.flags(flags...)...)
	d.agent.WaitForLog(t, "Taking ComputeVMs")

	rfp := d.buyer.Post(t, requester.RFPOptions{VM: vm})
	_, err := d.buyer.SubmitRFP(t.Context(), d.trader.Endpoint, rfp)
	require.NoError(t, err)
	d.contract, d.bid = d.buyer.Award(t, rfp), d.trader.BidName(rfp)
	d.vm = d.trader.WaitMachine(t, d.bid)
	d.event(t, market.NSIDVMStarted)
	d.guest = d.host.Guest(string(d.vm.UID))
	d.pid, d.printed = d.guest.PID(t), console(t, d.guest, "guest is up")
	return d
}

func (d deal) event(t *testing.T, kind string) {
	_, err := d.buyer.WaitForEvent(trading.Patient(t), d.contract.Receipt.Ref(), kind)
	require.NoError(t, err, "waiting for %s", kind)
}

func (d deal) requireNothingLeft(t *testing.T) {
	framework.WaitGone(t, d.trader.Client, d.vm)
	require.NoDirExists(t, string(d.guest))
	framework.Eventually(t, "QEMU has ended", func(context.Context) error {
		if qemutest.Alive(d.pid) {
			return errors.New("it runs")
		}
		return nil
	})
	d.trader.WaitBid(t, d.bid, "finished", func(bid *api.Bid) bool { return bid.Status.Timings.FinishedAt != "" })
}

// The two guests take turns, since each keeps a processor busy while it boots.

func TestAnRFPBecomesAGuestAndThenNothing(t *testing.T) {
	const userData = "#cloud-config\nruncmd: [\"echo $(id) -drive file=x,,y\"]\n"
	d := win(t, market.VM{CPUs: 2, Mem: "256M", Disk: "1G", Role: "../x,file=y", UserData: userData})
	require.Contains(t, d.printed, userData)
	require.Contains(t, d.printed, "instance-id: "+string(d.vm.UID))
	require.Contains(t, d.printed, "cpus=2 sectors=2097152 disk="+baseContent+" cards=0")
	total := regexp.MustCompile(`MemTotal: +(\d+) kB`).FindStringSubmatch(d.printed)
	require.NotNil(t, total, d.printed)
	kibibytes, err := strconv.Atoi(total[1])
	require.NoError(t, err)
	require.InDelta(t, 216<<10, kibibytes, 40<<10, "256 MiB, less what the kernel keeps")

	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", d.pid))
	require.NoError(t, err)
	require.Regexp(t, `NoNewPrivs:\s+1\nSeccomp:\s+2`, string(status), "QEMU is in its sandbox")
	base, err := os.ReadFile(d.host.BaseImage)
	require.NoError(t, err)
	require.True(t, strings.HasPrefix(string(base), baseContent), "the guest's writes stay in its own disk")

	d.agent.Kill()
	d.agent.Start(t)
	d.agent.WaitForLog(t, "Taking ComputeVMs")
	require.True(t, qemutest.Alive(d.pid))

	_, err = d.buyer.End(t.Context(), d.contract)
	require.NoError(t, err)
	d.requireNothingLeft(t)
}

func TestAGuestIsReachedAtItsAddressAndEndsItsContractByPoweringOff(t *testing.T) {
	d := win(t, market.VM{CPUs: 1, Mem: "256M"}, "--vm-network", "inbound", "--vm-forward", framework.FreeAddress(t))
	require.Contains(t, d.printed, "cards=1")
	d.event(t, market.NSIDVMOnNetwork)
	address := d.trader.WaitMachine(t, d.bid).Status.Address

	framework.Eventually(t, "the guest answers at "+address, func(context.Context) error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		t.Cleanup(func() { _ = conn.Close() })
		_ = conn.SetDeadline(time.Now().Add(framework.Patience / 4))
		if greeting, err := bufio.NewReader(conn).ReadString('\n'); greeting != "hello from the guest\n" {
			return fmt.Errorf("it said %q: %w", greeting, err)
		}
		_, err = fmt.Fprintln(conn, "bye")
		return err
	})
	d.event(t, market.NSIDVMDelete)
	d.agent.WaitForLog(t, "the guest powered off")
	d.requireNothingLeft(t)
}
