package process

import (
	"os/exec"
	"syscall"
)

// tieToParent has the kernel kill the child with its parent. The child gets a process
// group of its own, so Ctrl-C reaches only the parent, which stops things in order.
func tieToParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
