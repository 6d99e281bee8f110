package bidder

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	api "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/test/framework/trading"
)

func TestTheSamplesWorkOnceFilledIn(t *testing.T) {
	t.Parallel()
	floor := trading.Shared(t)
	trader, account, buyer := &trading.Trader{Workspace: floor.NewTenant(t)}, floor.NewAccount(t), floor.NewBuyer(t)
	rfp := buyer.Post(t)
	fill := strings.NewReplacer(
		"xxxx-xxxx-xxxx-xxxx", account.Password(), "alice.example.com", account.DID,
		"did:plc:"+strings.Repeat("a", 24), buyer.DID(), "3mq4gera4j323", rfp.RKey(), "bafyrei"+strings.Repeat("a", 52), rfp.CID,
		"2030-", "2999-")
	for _, name := range []string{"secret", "bidder", "bid"} {
		sample, err := os.ReadFile(filepath.Join("..", "..", "..", "config", "samples", "market", name+".yaml"))
		require.NoError(t, err)
		var object unstructured.Unstructured
		require.NoError(t, yaml.Unmarshal([]byte(fill.Replace(string(sample))), &object))
		require.NoError(t, trader.Client.Create(t.Context(), &object, client.FieldValidation("Strict")))
	}
	buyer.Award(t, rfp)
	trader.WaitPhase(t, "by-hand", api.PhaseWon)
}
