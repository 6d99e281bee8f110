package controllers

import (
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	imagev1 "github.com/kcp-tender/tender/apis/image/v1beta2"
	"github.com/kcp-tender/tender/controllers/imagepolicy"
	"github.com/kcp-tender/tender/controllers/imagerepository"
	"github.com/kcp-tender/tender/internal/images"
	"github.com/kcp-tender/tender/internal/service"
	"github.com/kcp-tender/tender/internal/workspace"
)

// tagBytesPerWorkspace is room for some three million tags of usual length.
const tagBytesPerWorkspace = 64 << 20

func init() { metrics.Registry.MustRegister(images.Metrics()...) }

var imageExport = service.Export{Name: imagev1.GroupName, AddToScheme: imagev1.AddToScheme, Setup: setUpImages}

func setUpImages(m *workspace.Manager, env *service.Env) error {
	repositories := workspace.Watch(m, &imagev1.ImageRepository{}, "imagerepositories", meta.RESTScopeNamespace)
	tags := images.NewStore(func(req workspace.Request) string { return req.Cluster.String() }, tagBytesPerWorkspace)
	imagerepository.Setup(m, repositories, tags, images.NewScanner(env.Egress))
	imagepolicy.Setup(m, repositories, tags)
	return nil
}
