//go:build !linux

package process

import "os/exec"

// tieToParent leaves the child in its parent's process group, where the terminal's
// signals reach it: only Linux can kill a child when its parent dies.
func tieToParent(*exec.Cmd) {}
