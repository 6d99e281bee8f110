//go:build !unix

package process

import "errors"

// Freeze needs Unix signals.
func (p *Process) Freeze() error { return errors.ErrUnsupported }

// Thaw needs Unix signals.
func (p *Process) Thaw() error { return errors.ErrUnsupported }
