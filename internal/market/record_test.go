package market

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/fuzztest"
)

const (
	alice = "did:plc:aaaaaaaaaaaaaaaaaaaaaaaa"
	bob   = "did:plc:bbbbbbbbbbbbbbbbbbbbbbbb"
	// emptyCID is that of {}.
	emptyCID = "bafyreigbtj4x7ip5legnfznufuopl4sg4knzc2cof6duas4b3q2fy6swua"
)

func refTo(collection string) Ref { return Ref{URI(alice, collection, "key"), emptyCID} }

func parse(t *testing.T, collection, rkey, value string) *Record {
	t.Helper()
	record, err := ParseRecord(URI(alice, collection, rkey), "", []byte(value))
	require.NoError(t, err)
	return record
}

func nested(depth int) string {
	return strings.Repeat(`{"a":`, depth) + "1" + strings.Repeat("}", depth)
}

func TestParseRecordRefusals(t *testing.T) {
	for value, cause := range map[string]string{
		"{\n\n,":                   "line 3",
		`[]`:                       "not a JSON object",
		`null`:                     "not a JSON object",
		`{"a":1.5}`:                "not a safe integer",
		`{"a":9007199254740993}`:   "53 bits",
		`{"a":{"$bytes":"!"}}`:     "not AT Protocol data",
		nested(MaxRecordDepth + 1): "32 levels",
		`{"a":"` + strings.Repeat("x", MaxRecordBytes) + `"}`: "the limit is 262144",
	} {
		_, err := ParseRecord("", "", []byte(value))
		require.ErrorIs(t, err, ErrInvalid)
		require.ErrorContains(t, err, cause)
	}
	parse(t, NSIDVM, "key", nested(MaxRecordDepth))
}

func TestCIDs(t *testing.T) {
	require.Equal(t, emptyCID, parse(t, NSIDVM, "key", "{}").CID)

	padded := parse(t, NSIDVM, "key", `{"b":[{"$bytes":"YQ=="}]}`)
	require.Equal(t, padded, parse(t, NSIDVM, "key", `{"b":[{"$bytes":"YQ"}]}`))
	standard, literal, err := padded.CIDs()
	require.NoError(t, err)
	require.NotEqual(t, standard, literal)
	for _, cid := range []string{standard, literal} {
		record, err := ParseRecord(padded.URI, cid, padded.Value)
		require.NoError(t, err)
		require.Equal(t, cid, record.CID)
		require.True(t, record.Is(Ref{padded.URI, standard}))
	}
	_, err = ParseRecord(padded.URI, emptyCID, padded.Value)
	require.ErrorIs(t, err, ErrForged)
}

func TestRefValidate(t *testing.T) {
	for _, collection := range []string{NSIDRFP, NSIDX402Terms, NSIDPolicyOnlyMe, NSIDPolicyDirectNetwork, NSIDPolicyBskyMutual, NSIDPolicyWorkflowGHA} {
		require.NoError(t, refTo(collection).Validate())
	}
	for _, ref := range []Ref{
		{URI("alice.example.com", NSIDRFP, "key"), emptyCID},
		{URI(alice, NSIDRFP, ""), emptyCID},
		{URI(alice, NSIDRFP, "a/b"), emptyCID},
		{URI(alice, NSIDRFP, "key"), ""},
		{URI(alice, NSIDRFP, "key"), strings.ToUpper(emptyCID)},
	} {
		require.ErrorIs(t, ref.Validate(), ErrInvalid, ref)
	}
}

func TestDecode(t *testing.T) {
	one, two := refTo(NSIDPolicyOnlyMe), refTo(NSIDPolicyRemote)
	record, err := NewRecord(RFP{Payload: refTo(NSIDVM), Policy: &one, Policies: []Ref{two, one}}, alice)
	require.NoError(t, err)
	require.Contains(t, string(record.Value), `"$type":"`+NSIDRFP)
	require.Contains(t, string(record.Value), `"$type":"`+NSIDStrongRef)
	var rfp RFP
	require.NoError(t, record.Decode(&rfp))
	require.Equal(t, []Ref{one, two}, rfp.AllPolicies())

	require.ErrorContains(t, record.Decode(&Accept{}), "is not a "+NSIDAccept)

	// A field in another case is one that peers do not see, so neither may we.
	miscased := parse(t, NSIDRFP, "key", strings.Replace(string(record.Value), `"payload"`, `"Payload"`, 1))
	require.ErrorContains(t, miscased.Decode(&RFP{}), "it has no payload")

	var policy Policy
	require.NoError(t, parse(t, NSIDPolicyOnlyMe, "key", `{"requesterDid":"`+bob+`","new":1}`).Decode(&policy))
	require.Equal(t, Policy{NSID: NSIDPolicyOnlyMe, RequesterDID: bob}, policy)
}

func TestAge(t *testing.T) {
	now := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	tid := syntax.NewTIDFromTime(now.Add(-time.Hour), 0).String()
	for _, c := range []struct {
		rkey, value string
		age         time.Duration
	}{
		{tid, `{"createdAt":"2030-01-01T12:59:00.000+01:00"}`, time.Minute},
		{tid, `{"createdAt":"yesterday"}`, time.Hour},
		{tid, `{"createdAt":5}`, time.Hour},
		{"self", `{}`, 0},
	} {
		age, known := parse(t, NSIDRFP, c.rkey, c.value).Age(now)
		require.Equal(t, c.age, age, c)
		require.Equal(t, c.age != 0, known, c)
	}
}

func TestRecordKeys(t *testing.T) {
	require.Equal(t, "bid-9c0caa9d700afe0c4301", BidKey(bob, refTo(NSIDRFP)))
	require.Equal(t, "KWxvue5azB92roJESxdS3DqVq5YiTUn5", BadgeBlueKeysKey(alice, "did:key:z1"))
}

func TestResources(t *testing.T) {
	resources, err := VM{}.Resources()
	require.NoError(t, err)
	require.Equal(t, Resources{CPUs: 2, MemoryBytes: 4 << 30}, resources)

	for size, want := range map[string]int64{"512M": 512 << 20, "4 gb": 4 << 30, "1.5GiB": 3 << 29, "010K": 10 << 10, "0.1K": 103, "7": 7, "1P": MaxSize} {
		got, err := ParseSize(size)
		require.NoError(t, err, size)
		require.Equal(t, want, got, size)
	}
	for _, vm := range []VM{{CPUs: -1}, {CPUs: MaxCPUs + 1}, {Mem: "-1G"}, {Mem: "1,5G"}, {Mem: "1e9"}, {Disk: "9999999999999999999P"}} {
		_, err := vm.Resources()
		require.ErrorIs(t, err, ErrInvalid, vm)
	}
}

func TestCostNeverBecomesAFloat(t *testing.T) {
	for cost, want := range map[Cost]string{"5": `5`, "0.25": `"0.25"`, "1e3": `"1e3"`, "12345678901234567": `"12345678901234567"`} {
		record, err := NewRecord(X402Terms{Cost: cost}, alice)
		require.NoError(t, err)
		require.Contains(t, string(record.Value), `"cost":`+want+",")
		var terms X402Terms
		require.NoError(t, record.Decode(&terms))
		require.Equal(t, cost, terms.Cost)
	}
}

func TestViolationNamesItsPolicyEitherWay(t *testing.T) {
	var got []Violation
	require.NoError(t, json.Unmarshal([]byte(`[{"msg":"a","policyId":"p"},{"msg":"b","policyId":{"uri":"u"}},{"msg":"c"}]`), &got))
	require.Equal(t, []Violation{{"a", "p"}, {"b", "u"}, {"c", ""}}, got)
}

func TestIsPermanent(t *testing.T) {
	require.True(t, IsPermanent(fmt.Errorf("wrapped: %w", Errorf(ErrNotFound, "gone"))))
	require.False(t, IsPermanent(Errorf(ErrRateLimited, "later")))
	require.False(t, IsPermanent(errors.New("unclassified")))
	require.False(t, IsPermanent(nil))
}

func FuzzParseRecord(f *testing.F) {
	for _, seed := range []string{
		`{}`, `[`, nested(40), `{"a":{"$bytes":"YQ=="},"a":null}`, `{"a":{"$link":"` + emptyCID + `"}}`, `{"cpus":1e2,"mem":"1.5G"}`,
		`{"b":{"$type":"blob","size":1,"mimeType":"a/b","ref":{"$link":"` + emptyCID + `"}}}`, `{"b":{"cid":"` + emptyCID + `","mimeType":"a/b"}}`,
		`{"payload":{"uri":"at://` + alice + `/a.b.c/d","cid":"` + emptyCID + `"},"policies":[{}],"createdAt":"\ud800"}`, `{"a":{"$bytes":""}}`,
	} {
		for _, value := range fuzztest.Variants([]byte(seed), 100) {
			f.Add(value)
		}
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		record, err := ParseRecord("", "", value)
		if err != nil {
			require.ErrorIs(t, err, ErrInvalid)
			return
		}
		again, err := ParseRecord("", record.CID, record.Value)
		require.NoError(t, err)
		require.Equal(t, record, again)

		var vm VM
		for _, typed := range []Typed{&RFP{}, &Accept{}, &Event{}, &Policy{}, &X402Terms{}, &vm} {
			if err := record.Decode(typed); err != nil {
				require.ErrorIs(t, err, ErrInvalid)
			}
		}
		if resources, err := vm.Resources(); err == nil {
			require.Positive(t, resources.CPUs)
			require.GreaterOrEqual(t, min(resources.MemoryBytes, resources.DiskBytes), int64(0))
		}
	})
}
