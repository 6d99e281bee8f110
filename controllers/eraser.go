package controllers

import (
	eraserv1 "github.com/kcp-tender/tender/apis/eraser/v1"
	"github.com/kcp-tender/tender/controllers/imagelist"
	"github.com/kcp-tender/tender/internal/service"
	"github.com/kcp-tender/tender/internal/workspace"
)

var eraserExport = service.Export{Name: eraserv1.GroupName, AddToScheme: eraserv1.AddToScheme, Setup: setUpEraser}

func setUpEraser(m *workspace.Manager, _ *service.Env) error {
	imagelist.Setup(m)
	return nil
}
