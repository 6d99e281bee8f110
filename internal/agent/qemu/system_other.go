//go:build !unix

package qemu

import (
	"errors"
	"os"
	"os/exec"
)

func takeLock(*os.File) error         { return errors.ErrUnsupported }
func isLocked(*os.File) (bool, error) { return false, errors.ErrUnsupported }
func detach(*exec.Cmd)                {}
