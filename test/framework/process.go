package framework

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kcp-tender/tender/internal/sandbox/process"
)

const (
	shownLogLines   = 150
	shownCrashBytes = 8 << 10
)

// A Process is a tender that keeps running. It can be ended and started again; all its runs share a log.
type Process struct {
	command Command
	log     string
	// ready, if set, is what Start waits for.
	ready func(context.Context) error

	mu      sync.Mutex
	current *process.Process
	// logStart is where the current run's output begins.
	logStart int
}

// NewProcess starts a command, and kills it when the test ends. The test fails
// if the log shows a race or a panic. A failed test shows the log.
func NewProcess(t testing.TB, command Command) *Process {
	t.Helper()
	p, err := newProcess(command)
	require.NoError(t, err)
	p.endWith(t)
	p.Start(t)
	return p
}

func newProcess(command Command) (*Process, error) {
	dir, err := tempDir("process")
	return &Process{command: command, log: filepath.Join(dir, "log")}, err
}

func (p *Process) endWith(t testing.TB) {
	t.Cleanup(func() {
		if err := p.close(); err != nil {
			t.Error(err)
		}
		if t.Failed() {
			t.Log(p.tail())
		}
	})
}

// sharedProcesses are those that no single test owns.
var sharedProcesses sync.Map

func (p *Process) endWithClose() {
	sharedProcesses.Store(p, nil)
	OnClose(p.close)
}

func showSharedLogs() {
	for key := range sharedProcesses.Range {
		if p, ok := key.(*Process); ok {
			fmt.Fprintln(os.Stderr, p.tail())
		}
	}
}

func (p *Process) tail() string {
	return fmt.Sprintf("the log of tender %s ends:\n%s", strings.Join(p.command.Args, " "), process.Tail(p.log, shownLogLines))
}

func (p *Process) close() error {
	p.Kill()
	log := p.Log()
	if at := crash.FindStringIndex(log); at != nil {
		return fmt.Errorf("tender raced or panicked:\n%s", log[at[0]:min(len(log), at[0]+shownCrashBytes)])
	}
	return nil
}

// Start starts the process again after Kill or Stop, with the same arguments.
func (p *Process) Start(t testing.TB) {
	t.Helper()
	require.NoError(t, p.start(t.Context()))
}

func (p *Process) start(ctx context.Context) error {
	if err := p.launch(); err != nil || p.ready == nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	return p.run().Await(ctx, p.ready)
}

func (p *Process) launch() error {
	path, err := Binary()
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current != nil && p.current.Running() {
		return errors.New("the process is still running")
	}
	p.logStart = len(p.Log())
	p.current, err = process.Start(p.command.command(context.Background(), path), p.log)
	return err
}

func (p *Process) run() *process.Process {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.current
}

func (p *Process) running() bool {
	run := p.run()
	return run != nil && run.Running()
}

// PID returns the id of the latest run.
func (p *Process) PID() int { return p.run().PID() }

// Kill ends the process as a crash would.
func (p *Process) Kill() {
	if run := p.run(); run != nil {
		run.Kill()
	}
}

// Stop sends SIGTERM, and requires the process to exit with code 0.
func (p *Process) Stop(t testing.TB) {
	t.Helper()
	require.NoError(t, p.run().Stop(Patience), "stopping tender")
}

// Signal sends a signal, and does not wait.
func (p *Process) Signal(t testing.TB, sig os.Signal) {
	t.Helper()
	require.NoError(t, p.run().Signal(sig))
}

// Wait waits for the process to end by itself, and returns nil if its exit code was 0.
func (p *Process) Wait(t testing.TB) error {
	t.Helper()
	run := p.run()
	Eventually(t, "tender exits", func(context.Context) error {
		if run.Running() {
			return errors.New("it is still running")
		}
		return nil
	})
	return run.Wait()
}

// Log returns what all runs have written to standard output and standard error.
func (p *Process) Log() string {
	data, _ := os.ReadFile(p.log) // There is none before the first run.
	return string(data)
}

// WaitForLog waits until the latest run has written text, and returns all that it wrote.
func (p *Process) WaitForLog(t testing.TB, text string) string {
	t.Helper()
	p.mu.Lock()
	run, from := p.current, p.logStart
	p.mu.Unlock()
	// The process may have a kcp to start first.
	ctx, cancel := context.WithTimeout(t.Context(), 3*Patience)
	defer cancel()
	err := run.Await(ctx, func(context.Context) error {
		if !strings.Contains(p.Log()[from:], text) {
			return fmt.Errorf("it has not written %q", text)
		}
		return nil
	})
	log := p.Log()[from:]
	if !strings.Contains(log, text) {
		t.Fatal(err)
	}
	return log
}
