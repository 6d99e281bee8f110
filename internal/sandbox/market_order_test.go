package sandbox

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/yaml"

	socialweb "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/printer"
)

var goodOrder = Order{Count: 1, CPUs: 2, Memory: "4G"}

func TestABadOrderNamesItsFlag(t *testing.T) {
	for want, spoil := range map[string]func(*Order){
		"--count":  func(o *Order) { o.Count = MaxRFPs + 1 },
		"--window": func(o *Order) { o.Window = -time.Second },
		"--cpus":   func(o *Order) { o.CPUs = 0 },
		"--memory": func(o *Order) { o.Memory = "plenty" },
	} {
		order := goodOrder
		spoil(&order)
		_, err := PostRFPs(t.Context(), t.TempDir(), order)
		require.ErrorContains(t, err, want)
	}
}

func TestAnOrderNeedsItsOwnRunningSandbox(t *testing.T) {
	dir := t.TempDir()
	_, err := PostRFPs(t.Context(), dir, goodOrder)
	require.ErrorContains(t, err, "there is no sandbox")

	f := newFolder(t, dir, 0)
	_, err = f.address(controlPort)
	require.NoError(t, err)
	_, err = PostRFPs(t.Context(), dir, goodOrder)
	require.ErrorContains(t, err, "is not running")

	f.Token = "another folder's"
	other := &sandbox{folder: f}
	require.NoError(t, other.serveControl())
	defer other.exit()
	_, err = PostRFPs(t.Context(), dir, goodOrder)
	require.ErrorContains(t, err, "belongs to another folder")
}

func TestBidsArePrintedAsAStreamForKubectl(t *testing.T) {
	outcomes := Outcomes{
		{RFP: socialweb.RecordRef{URI: "at://did:plc:buyer/a.b.rfp/one", CID: "first"}},
		{RFP: socialweb.RecordRef{URI: "at://did:plc:buyer/a.b.rfp/two", CID: "second"}},
	}
	for _, format := range []printer.Format{"", printer.JSON} {
		var out strings.Builder
		require.NoError(t, outcomes.PrintBids(&out, format))
		require.NotContains(t, out.String(), "status")
		stream := yaml.NewYAMLOrJSONDecoder(strings.NewReader(out.String()), 4096)
		for _, outcome := range outcomes {
			var bid socialweb.Bid
			require.NoError(t, stream.Decode(&bid))
			require.Equal(t, outcome.RFP, bid.Spec.RFP)
			require.Equal(t, "did:plc:buyer", bid.Spec.Requester)
		}
		require.ErrorIs(t, stream.Decode(&socialweb.Bid{}), io.EOF)
	}
}
