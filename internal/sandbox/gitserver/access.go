package gitserver

import (
	"context"
	"io"
	"net/http"
	"sync"
)

// Fault is a way for a repository to misbehave.
type Fault int

// The faults.
const (
	None Fault = iota
	// Down answers 503, or ends an SSH session.
	Down
	// Stalled answers nothing until the fault changes or the caller gives up.
	Stalled
	// Maintenance answers 200 with a page of HTML.
	Maintenance
)

const maintenancePage = "<!DOCTYPE html>\n<html><body><h1>Down for maintenance</h1></body></html>\n"

// Requests counts what a repository was asked, whatever it answered.
type Requests struct {
	// Listings are of refs, an index, tags or a manifest. Git begins each fetch with one too.
	Listings int
	// Fetches are of a pack or an archive.
	Fetches int
	Pushes  int
}

// Access is the door of one repository, so that tests which share a server do not disturb each other.
type Access struct {
	mu                        sync.Mutex
	username, password, token string
	certificate               bool
	fault                     Fault
	// faultChanged is closed when the fault changes.
	faultChanged chan struct{}
	requests     Requests
}

// RequireLogin has HTTP callers give a password. Empty texts lift that.
func (a *Access) RequireLogin(username, password string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.username, a.password = username, password
}

// RequireToken has HTTP callers give a bearer token. An empty one lifts that.
func (a *Access) RequireToken(token string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.token = token
}

// RequireCertificate has HTTPS callers show the server's ClientCertificate.
func (a *Access) RequireCertificate() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.certificate = true
}

// SetFault changes how the repository behaves, also for stalled requests.
func (a *Access) SetFault(fault Fault) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.faultChanged != nil {
		close(a.faultChanged)
	}
	a.fault, a.faultChanged = fault, make(chan struct{})
}

// Requests returns the counts so far.
func (a *Access) Requests() Requests {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.requests
}

func (a *Access) count(counter *int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	*counter++
}

// await waits out a stall, and returns the fault that holds then.
func (a *Access) await(ctx context.Context) Fault {
	for {
		a.mu.Lock()
		fault, changed := a.fault, a.faultChanged
		a.mu.Unlock()
		if fault != Stalled {
			return fault
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return Down
		}
	}
}

// admit reports whether a request is to be served. If not, it has been answered.
func (a *Access) admit(w http.ResponseWriter, r *http.Request) bool {
	switch fault := a.await(r.Context()); {
	case fault == Down:
		http.Error(w, "down", http.StatusServiceUnavailable)
	case fault == Maintenance:
		w.Header().Set("Content-Type", "text/html")
		_, _ = io.WriteString(w, maintenancePage)
	case !a.authorized(r):
		w.Header().Set("WWW-Authenticate", `Basic realm="gitserver"`)
		http.Error(w, "wrong or missing credentials", http.StatusUnauthorized)
	default:
		return true
	}
	return false
}

func (a *Access) authorized(r *http.Request) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.certificate && (r.TLS == nil || len(r.TLS.VerifiedChains) == 0) {
		return false
	}
	username, password, _ := r.BasicAuth()
	return a.password == "" && a.token == "" ||
		a.password != "" && username == a.username && password == a.password ||
		a.token != "" && r.Header.Get("Authorization") == "Bearer "+a.token
}
