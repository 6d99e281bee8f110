//go:build interop

package contract

import (
	"fmt"
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/stretchr/testify/require"
)

// unknownDID is well formed and registered nowhere.
const unknownDID = "did:plc:aaaaaaaaaaaaaaaaaaaaaaaa"

func TestCreateRecord(t *testing.T) {
	onBoth(t, func(t *testing.T, p *peer) {
		u := p.newUser(t)
		first := u.create("key", note("first"))
		require.Equal(t, "at://"+u.did+"/"+notes+"/key", first.URI)
		require.Equal(t, "500 InternalServerError", u.create("key", note("second")).outcome())
		require.Equal(t, "500 InternalServerError", u.create("key", note("first")).outcome())
		require.Equal(t, first.CID, u.read("key").CID)

		keyless := u.post("repo.createRecord", object{"repo": u.handle, "collection": notes, "record": object{"text": "first"}})
		require.Equal(t, first.CID, keyless.CID, "a missing $type is filled in")
		_, err := syntax.ParseTID(strings.TrimPrefix(keyless.URI, "at://"+u.did+"/"+notes+"/"))
		require.NoError(t, err)
	})
}

func TestPutRecordSwaps(t *testing.T) {
	onBoth(t, func(t *testing.T, p *peer) {
		u := p.newUser(t)
		put := func(text string, swap ...any) reply {
			input := object{"repo": u.did, "collection": notes, "rkey": "key", "record": note(text)}
			if len(swap) > 0 {
				input["swapRecord"] = swap[0]
			}
			return u.post("repo.putRecord", input)
		}
		first := put("first", nil)
		require.NotNil(t, first.Commit)
		again := put("first", nil)
		require.Equal(t, first.CID, again.CID)
		require.Nil(t, again.Commit, "the same content makes no commit")
		require.Equal(t, "400 InvalidSwap", put("second", nil).outcome())
		require.Equal(t, "200", put("second", first.CID).outcome())
		require.Equal(t, "400 InvalidSwap", put("third", first.CID).outcome())
		require.Equal(t, put("third").CID, u.read("key").CID)

		require.Equal(t, "200", u.apply(write("delete", "key")).outcome())
		require.Equal(t, "400 InvalidSwap", put("fourth", first.CID).outcome())
	})
}

func TestDeleteRecord(t *testing.T) {
	onBoth(t, func(t *testing.T, p *peer) {
		u := p.newUser(t)
		u.create("key", note("doomed"))
		input := object{"repo": u.did, "collection": notes, "rkey": "key", "swapRecord": u.create("other", note("other")).CID}
		require.Equal(t, "400 InvalidSwap", u.post("repo.deleteRecord", input).outcome())
		delete(input, "swapRecord")
		require.NotNil(t, u.post("repo.deleteRecord", input).Commit)
		require.Equal(t, "400 RecordNotFound", u.read("key").outcome())

		absent := u.post("repo.deleteRecord", input)
		require.Equal(t, "200", absent.outcome())
		require.Nil(t, absent.Commit)
	})
}

func TestApplyWritesIsAllOrNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, p *peer) {
		u := p.newUser(t)
		require.Equal(t, "200", u.apply(write("create", "a"), write("create", "b")).outcome())
		for name, bad := range map[string]object{
			"create of a taken key":      write("create", "a"),
			"create of one key twice":    write("create", "new"),
			"update of an absent record": write("update", "absent"),
			"delete of an absent record": write("delete", "absent"),
		} {
			require.Equal(t, "500 InternalServerError", u.apply(write("create", "new"), write("delete", "b"), bad).outcome(), name)
			require.Equal(t, []string{"b", "a"}, u.list().keys(), name)
		}

		results := u.apply(write("create", "c"), write("update", "a"), write("delete", "b")).Results
		require.Equal(t, []reply{
			{Type: "com.atproto.repo.applyWrites#createResult", URI: u.read("c").URI, CID: u.read("c").CID},
			{Type: "com.atproto.repo.applyWrites#updateResult", URI: u.read("a").URI, CID: u.read("a").CID},
			{Type: "com.atproto.repo.applyWrites#deleteResult"},
		}, results)

		var many []object
		for i := range 201 {
			many = append(many, write("create", fmt.Sprint(i)))
		}
		require.Equal(t, "400 InvalidRequest", u.apply(many...).outcome())
		require.Equal(t, []string{"c", "a"}, u.list().keys())
	})
}

func TestGetRecord(t *testing.T) {
	onBoth(t, func(t *testing.T, p *peer) {
		u := p.newUser(t)
		old := u.create("key", note("old"))
		require.Equal(t, "200", u.read("key", "cid", old.CID).outcome())
		require.Equal(t, old.URI, u.read("key", "repo", u.handle).URI)
		u.apply(write("update", "key"))
		require.Equal(t, "400 RecordNotFound", u.read("key", "cid", old.CID).outcome(), "old versions are gone")
		require.Equal(t, "400 RecordNotFound", u.read("absent").outcome())
		require.Equal(t, "400 InvalidRequest", u.read("key", "repo", unknownDID).outcome())
	})
}

func TestListRecordsOrderAndPages(t *testing.T) {
	onBoth(t, func(t *testing.T, p *peer) {
		u := p.newUser(t)
		require.Equal(t, []reply{}, u.list().Records)
		for _, key := range []string{"b", "a", "Z", "c", "3"} {
			u.create(key, note(key))
		}
		pages := func(reverse string) (pages [][]string) {
			page := u.list("limit", "2", "reverse", reverse)
			for ; page.Cursor != ""; page = u.list("limit", "2", "reverse", reverse, "cursor", page.Cursor) {
				pages = append(pages, page.keys())
			}
			require.Empty(t, page.Records, "only an empty page has no cursor")
			return pages
		}
		require.Equal(t, [][]string{{"c", "b"}, {"a", "Z"}, {"3"}}, pages("false"))
		require.Equal(t, [][]string{{"3", "Z"}, {"a", "b"}, {"c"}}, pages("true"))
		require.Equal(t, []string{"a", "Z", "3"}, u.list("cursor", "aa").keys(), "a cursor need not be a key")
		require.Equal(t, []string{"b", "c"}, u.list("cursor", "aa", "reverse", "true").keys())

		var many []object
		for i := range 101 {
			many = append(many, write("create", fmt.Sprint("n", i)))
		}
		u.apply(many...)
		require.Len(t, u.list().Records, 50)
		require.Len(t, u.list("limit", "100").Records, 100)
		require.Equal(t, "500 InternalServerError", u.list("limit", "101").outcome())
		require.Equal(t, "400 InvalidRequest", u.list("repo", unknownDID).outcome())
	})
}

func TestRecordsKeepToTheDataModel(t *testing.T) {
	onBoth(t, func(t *testing.T, p *peer) {
		u := p.newUser(t)
		record := func(value any) object { return object{"$type": notes, "value": value} }
		padded := u.create("padded", record(object{"$bytes": "AQ=="}))
		require.Equal(t, u.create("bare", record(object{"$bytes": "AQ"})).CID, padded.CID)
		require.JSONEq(t, `{"$type":"com.example.note","value":{"$bytes":"AQ"}}`, string(u.read("padded").Value))
		u.create("null", record(nil))
		require.JSONEq(t, `{"$type":"com.example.note","value":null}`, string(u.read("null").Value))

		require.Equal(t, "400 InvalidRequest", u.create("float", record(0.5)).outcome())
		require.Equal(t, "400 InvalidRequest", u.create("type", object{"$type": "com.example.other"}).outcome())
		require.Equal(t, "400 InvalidRequest", u.create("no/slashes", note("")).outcome())
		require.Equal(t, "200", u.create("large", record(strings.Repeat("x", 140<<10))).outcome())
		require.Equal(t, "413 PayloadTooLargeError", u.create("huge", record(strings.Repeat("x", 150<<10))).outcome())
		require.Equal(t, []string{"padded", "null", "large", "bare"}, u.list().keys())
	})
}

func TestOnlyTheOwnerWrites(t *testing.T) {
	onBoth(t, func(t *testing.T, p *peer) {
		u, other := p.newUser(t), p.newUser(t)
		input := object{"repo": u.did, "collection": notes, "record": note("")}
		for token, want := range map[string]string{
			"":             "401 AuthMissing",
			"nonsense":     "400 InvalidToken",
			u.refreshToken: "400 InvalidToken",
			other.token:    "401 AuthenticationRequired",
		} {
			require.Equal(t, want, u.with(token).post("repo.createRecord", input).outcome())
		}
		require.Empty(t, u.list().Records)
	})
}
