package controllers

import (
	"github.com/kcp-tender/tender/internal/service"
	"github.com/kcp-tender/tender/internal/workspace"
)

func setUpMarket(*workspace.Manager, *service.Env) error { return nil }
