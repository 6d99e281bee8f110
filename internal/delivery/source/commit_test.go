package source

import (
	"os"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/stretchr/testify/require"
)

// The commit is from git commit -S, and the key from gpg --armor --export.
func TestASignatureBySubkeyOfGnuPGGivesThePrimaryKey(t *testing.T) {
	encoded := &plumbing.MemoryObject{}
	encoded.SetType(plumbing.CommitObject)
	must(encoded.Write(must(os.ReadFile("testdata/signed.commit"))))
	var commit object.Commit
	require.NoError(t, commit.Decode(encoded))
	require.Equal(t, "6F99F37ECE28B12D", must(must(describe(&commit)).Verify(string(must(os.ReadFile("testdata/signer.asc"))))))

	commit.PGPSignature = "-----BEGIN SSH SIGNATURE-----\nU1NIU0lH\n-----END SSH SIGNATURE-----\n"
	require.ErrorContains(t, errorOf(must(describe(&commit)).Verify()), "not an OpenPGP signature")
}
