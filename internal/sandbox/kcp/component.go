package kcp

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"github.com/kcp-tender/tender/internal/sandbox/process"
)

const (
	startTimeout = 10 * time.Minute
	// kcp waits a minute for open watches. etcd has every write on disk long before that.
	stopGrace = 5 * time.Second
)

// A Component is one process of a kcp: a shard or the front proxy.
type Component struct {
	// Name is "root", "shard-1" and so on, or "front-proxy".
	Name string
	// URL is where the process itself listens.
	URL string
	// Log is the file that it logs to.
	Log string

	binary  string
	args    []string
	dir     string
	ports   []int
	ready   func(context.Context) error
	crashes chan<- error

	mu      sync.Mutex
	running *process.Process
}

// Start starts the process unless it runs, and waits until it is ready.
func (c *Component) Start(ctx context.Context) error {
	running, err := c.launch()
	if err != nil {
		return fmt.Errorf("starting kcp (%s): %w", c.Name, err)
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	return running.Await(ctx, c.ready)
}

func (c *Component) launch() (*process.Process, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running != nil && c.running.Running() {
		return c.running, nil
	}
	for _, port := range c.ports {
		if err := process.CheckPort(port); err != nil {
			return nil, err
		}
	}
	if err := os.MkdirAll(c.dir, 0o700); err != nil {
		return nil, err
	}
	// We do not use kcp's own tokens, and it cannot start if it was killed between writing these two.
	for _, name := range []string{".admin-token-store", "admin.kubeconfig"} {
		if err := os.RemoveAll(filepath.Join(c.dir, name)); err != nil {
			return nil, err
		}
	}
	cmd := exec.Command(c.binary, c.args...)
	cmd.Dir = c.dir
	running, err := process.Start(cmd, c.Log)
	if err != nil {
		return nil, err
	}
	c.running = running
	go c.reportCrash(running)
	return running, nil
}

func (c *Component) reportCrash(running *process.Process) {
	<-running.Exited()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running != running {
		return
	}
	select {
	case c.crashes <- running.Obituary():
	default:
	}
}

// Stop ends the process in good order, and waits for it.
func (c *Component) Stop() {
	c.end(func(p *process.Process) { _ = p.Stop(stopGrace) }) // How it ended changes nothing.
}

// Kill ends the process at once, and waits for it.
func (c *Component) Kill() { c.end((*process.Process).Kill) }

func (c *Component) end(how func(*process.Process)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running != nil {
		how(c.running)
		c.running = nil
	}
}

// Freeze suspends the process: its connections stay open, and nothing answers on them.
func (c *Component) Freeze() error { return c.signal((*process.Process).Freeze) }

// Thaw lets a frozen process go on.
func (c *Component) Thaw() error { return c.signal((*process.Process).Thaw) }

func (c *Component) signal(send func(*process.Process) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running == nil {
		return fmt.Errorf("kcp (%s) is not running", c.Name)
	}
	return send(c.running)
}
