package service

import (
	"context"
	"io"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/log"
)

// Shared returns the process's one T, which the first caller opens. It is closed
// once every controller has stopped. Call it from an export's Setup.
func Shared[T io.Closer](env *Env, open func() (T, error)) (T, error) {
	for _, one := range env.shared {
		if found, ok := one.(T); ok {
			return found, nil
		}
	}
	opened, err := open()
	if err == nil {
		env.shared = append(env.shared, opened)
	}
	return opened, err
}

func (e *Env) closeShared(ctx context.Context) {
	for _, one := range slices.Backward(e.shared) {
		if err := one.Close(); err != nil {
			log.FromContext(ctx).Error(err, "Could not clean up")
		}
	}
}
