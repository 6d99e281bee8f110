// Package vectors checks Tender's reading of signatures and CIDs against records
// that the market's reference implementation wrote. It needs the build tag "interop".
package vectors
