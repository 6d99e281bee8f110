package confine

import (
	"fmt"
	"math"
	"regexp"
	"strings"

	"github.com/kcp-tender/tender/internal/text"
)

// Error is a fault in the work, or a limit that it passed: the same work would fail again.
type Error struct {
	// Message is clean, and short enough for a status.
	Message string
	// Limit is "time", "memory" or "output" if one was passed.
	Limit string
}

func (e *Error) Error() string { return e.Message }

// Refusal returns an Error with a message that a stranger may have written.
func Refusal(message string) *Error { return &Error{Message: Shorten(message)} }

// A long message keeps both its ends: libraries put the place first and the cause last.
const headLength, tailLength = 180, 240

// Shorten makes one clean line, without the passwords of any addresses in it.
func Shorten(message string) string {
	message = strings.Join(strings.Fields(text.Clean(message, math.MaxInt)), " ")
	if strings.Contains(message, "@") {
		message = regexp.MustCompile(`://[^/\s]*@`).ReplaceAllString(message, "://")
	}
	if len(message) <= headLength+tailLength {
		return message
	}
	return text.Clean(message, headLength) + strings.ToValidUTF8(message[len(message)-tailLength:], "")
}

func (l Limits) tooSlow() error {
	return &Error{Limit: "time", Message: fmt.Sprintf(
		"rendering took longer than the limit of %s; look for an endless loop, or split the source", l.Time)}
}

func (l Limits) tooHungry() error {
	return &Error{Limit: "memory", Message: fmt.Sprintf(
		"rendering needed more memory than the limit of %d MiB; look for endless recursion or a huge list, or split the source", l.Memory>>20)}
}

func (l Limits) tooLarge() error {
	return &Error{Limit: "output", Message: fmt.Sprintf(
		"rendering produced more than the limit of %d MiB; split the source", l.Output>>20)}
}
