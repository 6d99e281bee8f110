package confine

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const testChild = "confine-test"

func init() { Serve(testChild, try) }

// stdout is the child's, which Serve takes from the work.
var stdout = os.Stdout

// try does what its input names, to the input's second word.
func try(input []byte) ([]byte, error) {
	var words [2]string
	if err := json.Unmarshal(input, &words); err != nil {
		return nil, err
	}
	switch action, subject := words[0], words[1]; action {
	case "environment":
		fmt.Println("noise")
		return fmt.Append(nil, os.Environ()), nil
	case "read":
		return os.ReadFile(subject)
	case "write":
		return nil, os.WriteFile(subject, nil, 0o600)
	case "get":
		response, err := http.Get(subject)
		if err != nil {
			return nil, err
		}
		return nil, response.Body.Close()
	case "dial":
		_, err := net.Dial("tcp", subject)
		return nil, err
	case "find":
		_, err := exec.LookPath(subject)
		return nil, err
	case "panic":
		panic(subject)
	case "crash":
		go func() { panic(subject) }()
	case "recurse":
		var deeper func(int) int
		deeper = func(n int) int { return deeper(n+1) + 1 }
		deeper(0)
	case "hoard":
		var hoard [][]byte
		for len(hoard) < 256 {
			hoard = append(hoard, make([]byte, 1<<20))
		}
		defer runtime.KeepAlive(hoard)
	case "churn":
		for range 256 {
			garbage = make([]byte, 1<<20)
		}
		return nil, nil
	case "print":
		return []byte(subject), nil
	case "wait":
		fmt.Fprintln(stdout, "waiting")
	}
	<-time.After(time.Hour)
	return nil, nil
}

var garbage []byte

func jobOf(t *testing.T, action, subject string, dirs ...string) Job {
	input, err := json.Marshal([]string{action, subject})
	require.NoError(t, err)
	return Job{Limits: Limits{Time: 2 * time.Minute, Memory: 128 << 20, Output: 1 << 10}, Dirs: dirs, Input: input}
}

func run(t *testing.T, action, subject string, dirs ...string) (string, error) {
	output, err := Run(t.Context(), testChild, jobOf(t, action, subject, dirs...))
	return string(output), err
}

func TestChildHasNoEnvironmentProgramsOrHTTP(t *testing.T) {
	t.Setenv("TENDER_TEST_SECRET", "secret")
	environment, err := run(t, "environment", "")
	require.NoError(t, err)
	require.Equal(t, "[]", environment)

	_, err = run(t, "find", "sh")
	require.ErrorContains(t, err, "executable file not found")

	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer server.Close()
	_, err = run(t, "get", server.URL)
	require.ErrorContains(t, err, errNoNetwork.Error())
	require.Zero(t, requests.Load())
}

func TestLimits(t *testing.T) {
	limitOf := func(_ string, err error) string {
		var fault *Error
		require.ErrorAs(t, err, &fault)
		return fault.Limit
	}
	require.Equal(t, "memory", limitOf(run(t, "hoard", "")))
	require.Equal(t, "memory", limitOf(run(t, "recurse", "")))
	require.Equal(t, "output", limitOf(run(t, "print", strings.Repeat("x", 1<<10+1))))

	output, err := run(t, "print", strings.Repeat("x", 1<<10))
	require.NoError(t, err)
	require.Len(t, output, 1<<10)
	_, err = run(t, "churn", "")
	require.NoError(t, err, "garbage does not count")

	job := jobOf(t, "wait", "")
	job.Limits.Time = 50 * time.Millisecond
	_, err = Run(t.Context(), testChild, job)
	require.Equal(t, "time", limitOf("", err))
}

func TestOnlyTheWorksOwnFailuresAreErrors(t *testing.T) {
	_, err := run(t, "panic", "bad\x1b input")
	require.Equal(t, &Error{Message: "the source cannot be rendered: bad input"}, err)

	impatient, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, late := Run(impatient, testChild, jobOf(t, "wait", ""))
	_, crashed := run(t, "crash", "bug")
	_, gone := run(t, "print", "", t.TempDir()+"/gone")
	for want, err := range map[string]error{"deadline exceeded": late, "panic: bug": crashed, "no longer on disk": gone} {
		require.ErrorContains(t, err, want)
		_, isFault := errors.AsType[*Error](err)
		require.False(t, isFault, err)
	}
}

// A parent's death closes its end of the pipe, however it dies.
func TestChildEndsWithItsParent(t *testing.T) {
	program, err := executable()
	require.NoError(t, err)
	child := exec.CommandContext(t.Context(), program)
	child.Args = []string{testChild}
	input, err := child.StdinPipe()
	require.NoError(t, err)
	output, err := child.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, child.Start())
	require.NoError(t, json.NewEncoder(input).Encode(jobOf(t, "wait", "")))
	line, err := bufio.NewReader(output).ReadString('\n')
	require.NoError(t, err)
	require.Equal(t, "waiting\n", line)

	require.NoError(t, input.Close())
	require.EqualError(t, child.Wait(), "exit status 1")
}

func TestLongMessagesKeepBothEnds(t *testing.T) {
	message := Shorten("place\n\t" + strings.Repeat("é", 1000) + " https://me:secret@example.test cause")
	require.LessOrEqual(t, len(message), headLength+tailLength)
	require.Regexp(t, `^place é+…é+ https://example.test cause$`, message)
	require.Equal(t, message, Shorten(message))
}
