package registry

import (
	"io"
	"net/http"
)

// A Fault sees each request for an image's tags first, and says whether it has answered it.
type Fault func(http.ResponseWriter, *http.Request) (answered bool)

// Break gives an image a fault, in place of any other.
func (r *Registry) Break(image string, fault Fault) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.faults[image] = fault
}

// Mend ends an image's fault.
func (r *Registry) Mend(image string) { r.Break(image, nil) }

// Answer replies with a status and a body. header holds names and values in turn.
func Answer(status int, body string, header ...string) Fault {
	return func(w http.ResponseWriter, _ *http.Request) bool {
		for i := 0; i+1 < len(header); i += 2 {
			w.Header().Set(header[i], header[i+1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
		return true
	}
}

// Hold keeps each request waiting until release is closed, and then lets it through. With nil it waits for ever.
func Hold(release <-chan struct{}) Fault {
	return func(_ http.ResponseWriter, req *http.Request) bool {
		select {
		case <-release:
			return false
		case <-req.Context().Done():
			return true
		}
	}
}
