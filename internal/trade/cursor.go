package trade

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/kcp-tender/tender/internal/installation"
)

const cursorKey = "cursor"

// CursorStore keeps the firehose's cursor in the provider workspace. Replicas
// overwrite each other's, which is harmless: all of them hear every event.
type CursorStore struct {
	configMaps corev1client.ConfigMapInterface
}

// NewCursorStore returns the store in the workspace that provider points at.
func NewCursorStore(provider *rest.Config) (*CursorStore, error) {
	core, err := coreClient(provider)
	if err != nil {
		return nil, err
	}
	return &CursorStore{core.ConfigMaps(installation.Namespace)}, nil
}

// Load returns the stored cursor, or "".
func (s *CursorStore) Load(ctx context.Context) (string, error) {
	stored, err := s.configMaps.Get(ctx, installation.FirehoseConfigMap, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	return stored.Data[cursorKey], nil
}

// Save stores the cursor.
func (s *CursorStore) Save(ctx context.Context, cursor string) error {
	stored := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: installation.FirehoseConfigMap}, Data: map[string]string{cursorKey: cursor}}
	_, err := s.configMaps.Update(ctx, stored, metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) {
		_, err = s.configMaps.Create(ctx, stored, metav1.CreateOptions{})
	}
	return err
}
