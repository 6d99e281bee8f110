// Package installation names what `tender install` puts in a provider
// workspace and `tender run` expects to find there.
package installation

const (
	// Namespace holds the controller's account, keys and Leases.
	Namespace = "tender-system"

	// ServiceAccount is the account that the controller runs as.
	ServiceAccount = "tender-controller"

	// AttestationSecret holds the keys that sign market records, as entries
	// "key-1", "key-2" and so on, each a multibase private key. The highest
	// number signs. Entries are only ever added: old records must still verify.
	AttestationSecret = "tender-attestation"

	// FirehoseConfigMap holds the firehose cursor.
	FirehoseConfigMap = "tender-firehose"

	// WorkspaceType is the type whose workspaces are born bound to every export.
	WorkspaceType = "tender"
)
