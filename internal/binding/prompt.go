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

// Ask returns the Consent that shows the claims on out and reads a yes or no from in.
// Anything but a yes, the end of input included, is a no.
func Ask(in io.Reader, out io.Writer) Consent {
	lines, announce := bufio.NewScanner(in), Announce(out)
	return func(ctx context.Context, export Reference, claims []Claim) (bool, error) {
		if _, err := announce(ctx, export, claims); err != nil {
			return false, err
		}
		fmt.Fprint(out, "Accept? [y/N] ")
		// A read cannot be interrupted, and Ctrl-C must still end the command.
		scanned := make(chan bool, 1)
		go func() { scanned <- lines.Scan() }()
		select {
		case <-ctx.Done():
			return false, ctx.Err()
		case ok := <-scanned:
			if !ok {
				fmt.Fprintln(out)
				return false, lines.Err()
			}
		}
		answer := strings.ToLower(strings.TrimSpace(lines.Text()))
		return answer == "y" || answer == "yes", nil
	}
}
