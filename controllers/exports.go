// Package controllers wires each export to its controllers.
package controllers

import (
	socialweb "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
	"github.com/kcp-tender/tender/internal/service"
)

// Exports are the services that Tender provides.
var Exports = []service.Export{
	{Name: socialweb.GroupName, AddToScheme: socialweb.AddToScheme, Setup: setUpMarket},
	imageExport,
	argoExport,
	fleetExport,
	eraserExport,
}
