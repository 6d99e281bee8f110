// Package tree reads files from checkouts, and never from outside them.
package tree

// Checkout is a tree of files on disk. Rendering never changes it.
type Checkout struct {
	// ID names the content, such as a commit or a digest: within a tenant, equal IDs
	// mean equal files. Leave it empty for files that may change, and nothing is cached.
	ID string
	// Dir is the root of the tree. Nothing outside it can be read through it.
	Dir string
}

// Location is a file or directory in a checkout.
type Location struct {
	Checkout Checkout
	// Path is counted from the checkout's root, with slashes; empty is the root.
	// It may hold "..", but not so as to leave the checkout.
	Path string
}
