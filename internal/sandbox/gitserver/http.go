package gitserver

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"regexp"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
)

const maxRequestBytes = 64 << 20

var gitPath = regexp.MustCompile(`^/(.+)/(info/refs|git-upload-pack|git-receive-pack)$`)

// serveHTTP speaks Git's smart HTTP protocol.
func (r *Repo) serveHTTP(w http.ResponseWriter, request *http.Request, resource string) {
	service, isListing := resource, resource == "info/refs"
	if isListing {
		service = request.URL.Query().Get("service")
	}
	switch {
	case service != uploadPack && service != receivePack:
		http.Error(w, "only Git's smart protocol is served", http.StatusForbidden)
		return
	case isListing && service == uploadPack:
		r.count(&r.requests.Listings)
	case !isListing && request.Method != http.MethodPost:
		http.Error(w, "use POST", http.StatusMethodNotAllowed)
		return
	}
	message, err := readBody(w, request)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if !r.admit(w, request) {
		return
	}

	var reply bytes.Buffer
	if isListing {
		w.Header().Set("Content-Type", "application/x-"+service+"-advertisement")
		err = r.advertise(&reply, service, []byte("# service="+service), pktline.Flush)
	} else if request.Header.Get("Content-Type") != "application/x-"+service+"-request" {
		// A web page can post to loopback, but not with this type.
		http.Error(w, "not a Git request", http.StatusUnsupportedMediaType)
		return
	} else {
		w.Header().Set("Content-Type", "application/x-"+service+"-result")
		err = r.serve(service, bytes.NewReader(message), &reply)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	_, _ = reply.WriteTo(w)
}

func readBody(w http.ResponseWriter, request *http.Request) (_ []byte, err error) {
	body := request.Body
	if request.Header.Get("Content-Encoding") == "gzip" {
		if body, err = gzip.NewReader(body); err != nil {
			return nil, err
		}
	}
	return io.ReadAll(http.MaxBytesReader(w, body, maxRequestBytes))
}
