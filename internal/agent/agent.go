// Package agent is what a tenant runs on its own machines. It connects to the
// tenant's workspace, listens on nothing, and does one or both of two jobs that
// share nothing else: removing container images, and running ComputeVMs.
package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/rest"

	"github.com/kcp-tender/tender/internal/agent/account"
	"github.com/kcp-tender/tender/internal/agent/imagehost"
	"github.com/kcp-tender/tender/internal/agent/link"
	"github.com/kcp-tender/tender/internal/agent/prune"
	"github.com/kcp-tender/tender/internal/agent/qemu"
	"github.com/kcp-tender/tender/internal/agent/vmhost"
	"github.com/kcp-tender/tender/internal/connect"
)

// Options configure an agent.
type Options struct {
	// Name is the host's name in the workspace. If empty, it is the machine's own.
	Name string
	// Images is the job that a socket turns on.
	Images imagehost.Options
	// QEMU and VMs are the job that a base image turns on.
	QEMU qemu.Options
	VMs  vmhost.Options
}

// Complete fills in the name, and refuses what is wrong whatever the workspace and the machine are like.
func (o *Options) Complete() (err error) {
	if o.Images.Socket == "" && o.QEMU.BaseImage == "" {
		return errors.New("the agent has no job: give it --cri-socket to remove images, --vm-image to run ComputeVMs, or both")
	}
	if o.Name == "" {
		if o.Name, err = os.Hostname(); err != nil {
			return fmt.Errorf("%w; pass --name", err)
		}
		o.Name = strings.ToLower(o.Name)
	}
	if err := account.CheckName(o.Name); err != nil {
		return fmt.Errorf("--name: %w", err)
	}
	if o.Images.Socket == "" {
		return nil
	}
	if o.Images.Socket, err = prune.SocketPath(o.Images.Socket); err != nil {
		return fmt.Errorf("--cri-socket: %w", err)
	}
	for _, image := range o.Images.SandboxImages {
		if err := prune.CheckName(image); err != nil {
			return fmt.Errorf("--sandbox-image: %w", err)
		}
	}
	return metav1validation.ValidateLabels(o.Images.Labels, field.NewPath("--label")).ToAggregate()
}

// Run does the jobs of completed options until ctx ends. Only a fault of the set-up, at the start, ends it sooner.
func Run(ctx context.Context, config *rest.Config, o Options) error {
	workspace, err := connect.Path(config)
	if err != nil {
		return err
	}
	kube, err := link.New(config)
	if err != nil {
		return err
	}
	var host *qemu.Host
	if o.QEMU.BaseImage != "" {
		o.QEMU.Workspace = workspace.String()
		if host, err = qemu.Open(ctx, o.QEMU); err != nil {
			return err
		}
		defer host.Close()
		if err := o.VMs.Check(host.BaseBytes()); err != nil {
			return err
		}
	}

	jobs, ctx := errgroup.WithContext(ctx)
	named := func(job string) context.Context {
		return logr.NewContext(ctx, logr.FromContextOrDiscard(ctx).WithValues("host", o.Name, "job", job))
	}
	if o.Images.Socket != "" {
		jobs.Go(func() error { return imagehost.Run(named("images"), kube, o.Name, o.Images) })
	}
	if host != nil {
		jobs.Go(func() error { return vmhost.Run(named("vms"), kube, o.Name, host, o.VMs) })
	}
	return jobs.Wait()
}
