package confine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// Handler does a job's work, in the child.
type Handler func(input []byte) (output []byte, err error)

// memoryInterval is how often the child weighs itself.
const memoryInterval = 5 * time.Millisecond

var errNoNetwork = errors.New("rendering has no network; put the file in the repository")

// Serve returns at once, unless Run started this process under the name. Then it does
// the job and exits. Call it from an init function, so that every program that can
// call Run, a test's too, can be its child.
func Serve(name string, handle Handler) {
	if len(os.Args) != 1 || os.Args[0] != name {
		return
	}
	stdout, stderr := os.Stdout, os.Stderr
	// Libraries print warnings, which must neither spoil the output nor hide a crash's report.
	os.Stdout, os.Stderr = nil, nil
	log.SetOutput(io.Discard)

	job, err := enter()
	if err != nil {
		fmt.Fprintln(stderr, err)
		os.Exit(exitBroken)
	}
	code := 0
	output, err := attempt(handle, job.Input)
	if err != nil {
		output, code = []byte(Shorten(err.Error())), exitRefused
	}
	if _, err := stdout.Write(output); err != nil {
		fmt.Fprintln(stderr, err)
		code = exitBroken
	}
	os.Exit(code)
}

// enter reads the job, and gives up all that it does not need.
func enter() (Job, error) {
	var job Job
	if err := json.NewDecoder(os.Stdin).Decode(&job); err != nil {
		return job, fmt.Errorf("reading the job: %w", err)
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(exitBroken)
	}()

	time.Local = time.UTC
	os.Clearenv() // and without a PATH no program is found
	refuse := func(context.Context, string, string) (net.Conn, error) { return nil, errNoNetwork }
	http.DefaultTransport = &http.Transport{DialContext: refuse}
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: refuse}

	// The collector works hard before the limit, so that garbage does not count.
	debug.SetMemoryLimit(job.Limits.Memory / 4 * 3)
	debug.SetMaxStack(int(job.Limits.Memory / 4))
	go watchMemory(uint64(job.Limits.Memory))

	for _, dir := range job.Dirs {
		if _, err := os.Stat(dir); err != nil {
			return job, errors.New("a checkout is no longer on disk")
		}
	}
	return job, restrict(job)
}

func attempt(handle Handler, input []byte) (output []byte, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the source cannot be rendered: %v", cause)
		}
	}()
	return handle(input)
}

// watchMemory asks the runtime and not the kernel, so it sees a huge
// allocation before its pages are touched, and not the race detector's own.
func watchMemory(limit uint64) {
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/released:bytes"},
		{Name: "/memory/classes/heap/free:bytes"},
	}
	for range time.Tick(memoryInterval) {
		metrics.Read(samples)
		if samples[0].Value.Uint64()-samples[1].Value.Uint64()-samples[2].Value.Uint64() > limit {
			os.Exit(exitMemory)
		}
	}
}
