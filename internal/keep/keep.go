//go:build keep

package keep

import (
	_ "github.com/Masterminds/sprig/v3"
	_ "github.com/ProtonMail/go-crypto/openpgp"
	_ "github.com/bmatcuk/doublestar/v4"
	_ "github.com/elastic/go-seccomp-bpf"
	_ "github.com/fluxcd/pkg/ssa"
	_ "github.com/gliderlabs/ssh"
	_ "github.com/go-git/go-git/v5"
	_ "github.com/go-git/go-git/v5/plumbing/transport/server"
	_ "github.com/gobwas/glob"
	_ "github.com/google/go-jsonnet"
	_ "github.com/landlock-lsm/go-landlock/landlock"
	_ "github.com/robfig/cron/v3"
	_ "google.golang.org/grpc"
	_ "helm.sh/helm/v4/pkg/chart/common/util"
	_ "helm.sh/helm/v4/pkg/chart/v2/loader"
	_ "helm.sh/helm/v4/pkg/chart/v2/util"
	_ "helm.sh/helm/v4/pkg/engine"
	_ "helm.sh/helm/v4/pkg/strvals"
	_ "k8s.io/cri-api/pkg/apis/runtime/v1"
	_ "sigs.k8s.io/kustomize/api/krusty"
)
