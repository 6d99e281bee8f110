package binding

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strings"
)

// Announce returns the Consent that shows the claims on out and accepts them.
func Announce(out io.Writer) Consent {
	return func(_ context.Context, export Reference, claims []Claim) (bool, error) {
		fmt.Fprintf(out, "The provider of %s asks to:\n", export)
		for _, claim := range claims {
			fmt.Fprintf(out, "  - %s\n", claim.Grants())
		}
		return true, nil
	}
}

// A Prompt puts questions to a user.
type Prompt struct {
	lines *bufio.Scanner
	out   io.Writer
}

// NewPrompt returns a Prompt that asks on out and reads the answers from in.
func NewPrompt(in io.Reader, out io.Writer) *Prompt { return &Prompt{bufio.NewScanner(in), out} }

// Claims is the Consent that shows the claims and asks.
func (p *Prompt) Claims(ctx context.Context, export Reference, claims []Claim) (bool, error) {
	if _, err := Announce(p.out)(ctx, export, claims); err != nil {
		return false, err
	}
	return p.Confirm(ctx, "Accept?")
}

// Confirm asks a question. Anything but a yes, the end of input included, is a no.
func (p *Prompt) Confirm(ctx context.Context, question string) (bool, error) {
	fmt.Fprint(p.out, question+" [y/N] ")
	// A read cannot be interrupted, and Ctrl-C must still end the command.
	scanned := make(chan bool, 1)
	go func() { scanned <- p.lines.Scan() }()
	select {
	case <-ctx.Done():
		return false, ctx.Err()
	case ok := <-scanned:
		if !ok {
			fmt.Fprintln(p.out)
			return false, p.lines.Err()
		}
	}
	answer := strings.ToLower(strings.TrimSpace(p.lines.Text()))
	return answer == "y" || answer == "yes", nil
}
