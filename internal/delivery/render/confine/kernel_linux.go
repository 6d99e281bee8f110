package confine

import (
	"fmt"
	"os"
	"runtime"
	"syscall"

	seccomp "github.com/elastic/go-seccomp-bpf"
	"github.com/landlock-lsm/go-landlock/landlock"
)

// executable is this very program, even after an upgrade has replaced its file.
func executable() (string, error) { return "/proc/self/exe", nil }

// threadRoom is the address space that the executable's data and its threads' stacks may take.
const threadRoom = 512 << 20

// restrict has the kernel hold the process to the job, as far as this kernel can.
func restrict(job Job) error {
	// If the machine runs out of memory, this is the process to end.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
	// Lowering a limit fails only if it is lower already.
	_ = syscall.Setrlimit(syscall.RLIMIT_CORE, &syscall.Rlimit{})
	if !raceDetector {
		// A backstop for watchMemory. The race detector's shadow memory would count against it.
		data := uint64(2*job.Limits.Memory + threadRoom)
		_ = syscall.Setrlimit(syscall.RLIMIT_DATA, &syscall.Rlimit{Cur: data, Max: data})
	}

	if err := landlock.V6.BestEffort().Restrict(landlock.RODirs(job.Dirs...)); err != nil {
		return fmt.Errorf("restricting files: %w", err)
	}
	if !seccomp.Supported() || (runtime.GOARCH != "amd64" && runtime.GOARCH != "arm64") {
		return nil
	}
	runtime.LockOSThread() // no_new_privs is set on the thread that then loads the filter
	defer runtime.UnlockOSThread()
	err := seccomp.LoadFilter(seccomp.Filter{
		NoNewPrivs: true,
		Flag:       seccomp.FilterFlagTSync,
		Policy: seccomp.Policy{
			DefaultAction: seccomp.ActionAllow,
			Syscalls: []seccomp.SyscallGroup{{Action: seccomp.ActionErrno, Names: []string{
				"socket", "socketpair", "connect", "bind", "io_uring_setup",
				"execve", "execveat", "kill", "ptrace", "process_vm_readv", "process_vm_writev",
				"mount", "unshare", "setns", "bpf", "perf_event_open", "userfaultfd", "keyctl", "add_key", "request_key",
			}}},
		},
	})
	if err != nil {
		return fmt.Errorf("restricting system calls: %w", err)
	}
	return nil
}
