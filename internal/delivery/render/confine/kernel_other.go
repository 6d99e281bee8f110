//go:build !linux

package confine

import "os"

func executable() (string, error) { return os.Executable() }

// restrict has no kernel to ask.
func restrict(Job) error { return nil }
