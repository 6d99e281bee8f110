package controllers

import (
	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	"github.com/kcp-tender/tender/controllers/bundle"
	"github.com/kcp-tender/tender/controllers/bundledeployment"
	"github.com/kcp-tender/tender/controllers/cluster"
	"github.com/kcp-tender/tender/controllers/clustergroup"
	"github.com/kcp-tender/tender/controllers/gitrepo"
	"github.com/kcp-tender/tender/controllers/imagescan"
	"github.com/kcp-tender/tender/internal/delivery"
	"github.com/kcp-tender/tender/internal/fleethub"
	"github.com/kcp-tender/tender/internal/service"
	"github.com/kcp-tender/tender/internal/workspace"
)

var fleetExport = service.Export{Name: fleetv1.GroupName, AddToScheme: fleetv1.AddToScheme, Setup: setUpFleet}

func setUpFleet(m *workspace.Manager, env *service.Env) error {
	engine, err := delivery.For(env)
	if err != nil {
		return err
	}
	hub := fleethub.New(m, engine)
	gitrepo.Setup(hub)
	imagescan.Setup(hub, env.Egress)
	bundle.Setup(hub)
	bundledeployment.Setup(hub)
	cluster.Setup(hub)
	clustergroup.Setup(hub)
	return nil
}
