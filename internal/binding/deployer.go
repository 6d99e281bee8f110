package binding

import (
	"context"
	"errors"
	"fmt"
	"io"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/kcp-tender/tender/internal/connect"
	"github.com/kcp-tender/tender/internal/deployer"
)

// DeployerExport is the export that deploys into the workspace that binds it.
const DeployerExport = "argoproj.io"

// Deploys reports whether the export is DeployerExport.
func (r Reference) Deploys() bool { return r.Export == DeployerExport }

// DeployerState says whether a workspace has its deployer account.
type DeployerState string

// The states. It is unknown to a user who may not read its Secret.
const (
	DeployerCreated DeployerState = "Created"
	DeployerPresent DeployerState = "Present"
	DeployerAbsent  DeployerState = "Absent"
	DeployerUnknown DeployerState = "Unknown"
)

const deployerTerms = `Applications deploy into this workspace as the service account ` + deployer.Namespace + "/" + deployer.ServiceAccount + `. Setting it up:
  - gives that account EVERY right in this workspace (` + deployer.Role + `), and none in any other
  - lets the provider, and anyone who may create an Application or read Secrets here, use those rights
To take them back, delete ClusterRoleBinding ` + deployer.Binding + `; you can then bind a narrower role to the account.
`

// A DeployerOffer is the question of whether to set up the deployer account.
type DeployerOffer struct {
	// Accepted is a yes that was given beforehand. Without it Prompt is asked, if there is one.
	Accepted bool
	Prompt   *Prompt
	// Out is told what a yes grants.
	Out io.Writer
}

// Make makes the offer for the workspace that cfg points at, unless it has a deployer already.
func (o DeployerOffer) Make(ctx context.Context, cfg *rest.Config) (DeployerState, error) {
	c, err := connect.Client(cfg)
	if err != nil {
		return DeployerUnknown, err
	}
	switch _, err := deployer.Token(ctx, c); {
	case err == nil:
		return DeployerPresent, nil
	case apierrors.IsForbidden(err) && !o.Accepted:
		return DeployerUnknown, nil
	case !errors.Is(err, deployer.ErrMissing):
		return DeployerUnknown, err
	}
	if o.Accepted || o.Prompt != nil {
		fmt.Fprint(o.Out, deployerTerms)
	}
	if !o.Accepted && o.Prompt != nil {
		if o.Accepted, err = o.Prompt.Confirm(ctx, "Set it up?"); err != nil {
			return DeployerAbsent, err
		}
	}
	if !o.Accepted {
		fmt.Fprintln(o.Out, "Applications cannot deploy into this workspace itself until you bind again with --deployer.")
		return DeployerAbsent, nil
	}
	token, err := deployer.Ensure(ctx, c)
	if err != nil {
		return DeployerAbsent, err
	}
	return DeployerCreated, deployer.AwaitRights(ctx, cfg, token)
}
