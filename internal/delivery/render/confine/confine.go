// Package confine runs a stranger's work in a child process: a second copy of
// this executable, with no environment, network or programs, limits on time,
// memory and output, and a life no longer than its parent's.
//
// On Linux the kernel enforces this too, with Landlock and seccomp where it has
// them, and lets the child read only the directories that it was given. Elsewhere
// it is the work itself that must keep to those directories.
package confine

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"time"
)

// Limits bounds one child.
type Limits struct {
	Time time.Duration
	// Memory and Output are in bytes.
	Memory, Output int64
}

// Job is the work of one child.
type Job struct {
	Limits Limits
	// Dirs are the absolute paths that it may read.
	Dirs []string
	// Input is what its Handler is given.
	Input json.RawMessage
}

// The child's exit codes. 1 and 2 are failures of the child itself.
const (
	exitBroken  = 1
	exitRefused = 3 // with the reason on standard output
	exitMemory  = 4
)

// diagnosisLimit is enough of a crash's report to tell its cause.
const diagnosisLimit = 4 << 10

// runtimeSettings is all of the child's environment, and it drops these once its runtime has read them.
var runtimeSettings = []string{
	"GOMAXPROCS=2", // one for the work, one for the collector and the watchdogs
	"GOGC=400",     // a short life needs few collections
	"GORACE=atexit_sleep_ms=0",
	"TZ=UTC",
}

// Run has a child do the job, with the Handler that Serve was given under the same name.
// It returns an *Error if the handler failed or a limit was passed.
func Run(ctx context.Context, name string, job Job) ([]byte, error) {
	program, err := executable()
	if err != nil {
		return nil, fmt.Errorf("finding the program that renders: %w", err)
	}
	limited, stop := context.WithTimeoutCause(ctx, job.Limits.Time, job.Limits.tooSlow())
	defer stop()
	limited, kill := context.WithCancelCause(limited)
	defer kill(nil)

	output := &capped{room: job.Limits.Output, overflow: func() { kill(job.Limits.tooLarge()) }}
	diagnosis := &capped{room: diagnosisLimit, overflow: func() {}}
	child := exec.CommandContext(limited, program)
	child.Args, child.Env, child.Dir = []string{name}, runtimeSettings, "/"
	child.Stdout, child.Stderr = output, diagnosis

	err = converse(child, job)
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case output.room < 0:
		return nil, job.Limits.tooLarge()
	case err == nil:
		return output.kept.Bytes(), nil
	case limited.Err() != nil:
		return nil, context.Cause(limited)
	}
	return nil, job.Limits.explain(err, output.kept.String(), diagnosis.kept.String())
}

// converse leaves the child's input open until it has ended: the child takes
// the end of its input for its parent's death.
func converse(child *exec.Cmd, job Job) error {
	message, err := json.Marshal(job)
	if err != nil {
		return err
	}
	input, err := child.StdinPipe()
	if err != nil {
		return err
	}
	if err := child.Start(); err != nil {
		return err
	}
	_, _ = io.Copy(input, bytes.NewReader(message)) // if the child has gone, Wait says why
	return child.Wait()
}

func (l Limits) explain(err error, output, diagnosis string) error {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		switch exit.ExitCode() {
		case exitRefused:
			return Refusal(output)
		case exitMemory:
			return l.tooHungry()
		}
	}
	for _, symptom := range []string{"out of memory", "cannot allocate memory", "stack overflow"} {
		if strings.Contains(diagnosis, symptom) {
			return l.tooHungry()
		}
	}
	cause, _, _ := strings.Cut(diagnosis, "\n")
	return fmt.Errorf("the rendering process failed (%w) %s", err, Shorten(cause))
}

// capped keeps what is written to it until it has no more room.
type capped struct {
	kept     bytes.Buffer
	room     int64
	overflow func()
}

func (c *capped) Write(p []byte) (int, error) {
	c.kept.Write(p[:min(int64(len(p)), max(c.room, 0))])
	if c.room -= int64(len(p)); c.room < 0 {
		c.overflow()
	}
	return len(p), nil
}
