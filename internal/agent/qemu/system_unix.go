//go:build unix

package qemu

import (
	"errors"
	"os"
	"os/exec"
	"syscall"
)

// takeLock locks a file until every process that has inherited it has closed it.
func takeLock(file *os.File) error { return syscall.Flock(int(file.Fd()), syscall.LOCK_EX) }

// isLocked asks with a shared lock, so that two who ask do not see each other.
func isLocked(file *os.File) (bool, error) {
	err := syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return true, nil
	}
	return false, err
}

// detach keeps the signals of the agent's terminal from a process.
func detach(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} }
