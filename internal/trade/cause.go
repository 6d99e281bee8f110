package trade

import (
	"fmt"

	"github.com/kcp-tender/tender/internal/text"
)

// Cause is something that a tenant should read in a condition. It is an error, too.
type Cause struct{ Reason, Message string }

// Because returns a cause. Its message may hold strangers' text, so it is cleaned and cut.
func Because(reason, format string, args ...any) *Cause {
	return &Cause{reason, text.Message(fmt.Sprintf(format, args...))}
}

func (c *Cause) Error() string { return c.Message }
