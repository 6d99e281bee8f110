//go:build unix

package process

import "syscall"

// Freeze suspends the process: its connections stay open, and nothing answers on them.
func (p *Process) Freeze() error { return p.Signal(syscall.SIGSTOP) }

// Thaw lets a frozen process go on.
func (p *Process) Thaw() error { return p.Signal(syscall.SIGCONT) }
