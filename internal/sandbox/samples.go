package sandbox

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/kcp-tender/tender/config/samples"
)

const (
	checkoutSamples = "config/samples"
	samplesFolder   = "samples"
)

// provideSamples finds the sample manifests of a checkout, or else copies them to the folder, where a user's edits stay.
func (s *sandbox) provideSamples() error {
	names, _ := fs.Glob(samples.Manifests, "*/*") // The pattern is valid.
	s.samples = checkoutSamples
	if _, err := os.Stat(filepath.Join(checkoutSamples, names[0])); err == nil {
		return nil
	}
	s.samples = s.folder.path(samplesFolder)
	for _, name := range names {
		if err := copyIfAbsent(name, filepath.Join(s.samples, name)); err != nil {
			return fmt.Errorf("copying the samples: %w", err)
		}
	}
	return nil
}

func copyIfAbsent(sample, path string) error {
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	data, err := samples.Manifests.ReadFile(sample)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}

// applySamples is the command that applies one export's samples.
func (s *sandbox) applySamples(name string) string {
	return "kubectl apply -f " + shellWord(filepath.Join(s.samples, name))
}
