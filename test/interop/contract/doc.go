// Package contract holds what Tender relies on a PDS to do. One suite runs
// against the official PDS and against the sandbox's, so that what the other
// tests show on the sandbox also holds on a real server. It needs the build
// tag "interop".
package contract
