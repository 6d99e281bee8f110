package qemutest

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/kcp-tender/tender/internal/agent/qemu"
)

// lifetime ends a stand-in whose test was killed.
const lifetime = 30 * time.Minute

// Main turns the test binary into a stand-in if it was started as one. Call it first in TestMain.
func Main() {
	programs := map[string]func(args []string) int{program: emulate, imageProgram: imageTool}
	if run := programs[filepath.Base(os.Args[0])]; run != nil {
		// os.Exit would wait a second for the race detector.
		syscall.Exit(run(os.Args[1:]))
	}
}

func imageTool(args []string) int {
	if args[0] == "create" {
		return exitCode(os.WriteFile(args[len(args)-2], []byte(strings.Join(args, " ")), 0o600))
	}
	info, err := os.Stat(args[len(args)-1])
	if err == nil {
		fmt.Printf(`{"format":"raw","virtual-size":%d}`, info.Size())
	}
	return exitCode(err)
}

func emulate(args []string) int {
	line := strings.Join(args, " ")
	if fault, err := os.ReadFile(filepath.Join(filepath.Dir(os.Args[0]), faultFile)); err == nil {
		if trigger, complaint, _ := strings.Cut(string(fault), "\n"); strings.Contains(line, trigger) {
			fmt.Fprintln(os.Stderr, complaint)
			return 1
		}
	}
	if slices.Contains(args, "-bios") {
		return qemu.ProbeExitCode
	}
	for name, content := range map[string]string{argsFile: line, "qemu.pid": fmt.Sprintln(os.Getpid())} {
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			return exitCode(err)
		}
	}
	listener, err := net.Listen("unix", "qmp.sock")
	if err != nil {
		return exitCode(err)
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			monitor(conn)
		}
	}()
	for start := time.Now(); time.Since(start) < lifetime; <-time.After(200 * time.Millisecond) {
		if _, err := os.Lstat(os.Args[0]); err != nil {
			break
		}
	}
	return 0
}

func monitor(conn net.Conn) {
	defer conn.Close()
	fmt.Fprintln(conn, `{"QMP":{}}`)
	for commands := json.NewDecoder(conn); ; {
		var command struct{ Execute, ID string }
		if commands.Decode(&command) != nil {
			return
		}
		answer := []byte("{}")
		switch command.Execute {
		case "query-status":
			answer = []byte(`{"status":"running"}`)
			if _, err := os.Stat(poweredOffFile); err == nil {
				answer = []byte(`{"status":"shutdown"}`)
			}
		case "ringbuf-read":
			output, err := os.ReadFile(outputFile)
			if err == nil {
				_ = os.Remove(outputFile)
			}
			answer, _ = json.Marshal(append([]byte{}, output...))
		}
		fmt.Fprintf(conn, "{\"event\":\"RTC_CHANGE\"}\n{\"return\":%s,\"id\":%q}\n", answer, command.ID)
	}
}

func exitCode(err error) int {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}
