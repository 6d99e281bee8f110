package registry

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

type tagList struct {
	Name string   `json:"name"`
	Tags []string `json:"tags"`
}

type problem struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

func (r *Registry) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /token", r.issueToken)
	mux.HandleFunc("GET /v2/{$}", func(w http.ResponseWriter, req *http.Request) {
		if _, known := r.caller(req); !known {
			r.challenge(w, req)
		}
	})
	mux.HandleFunc("GET /v2/{path...}", func(w http.ResponseWriter, req *http.Request) {
		if image, isList := strings.CutSuffix(req.PathValue("path"), "/tags/list"); isList {
			r.list(w, req, image)
		} else {
			refuse(w, http.StatusNotFound, "UNSUPPORTED", "this registry only lists tags")
		}
	})
	return mux
}

func (r *Registry) list(w http.ResponseWriter, req *http.Request, image string) {
	last := req.URL.Query().Get("last")
	r.mu.Lock()
	fault := r.faults[image]
	if last == "" {
		r.listings[image]++
	}
	r.mu.Unlock()
	if fault != nil && fault(w, req) {
		return
	}

	user, known := r.caller(req)
	r.mu.Lock()
	tags, visible := r.tags[view{image, user}]
	if !visible {
		tags, visible = r.tags[view{image: image}]
	}
	r.mu.Unlock()
	switch {
	case !known, !visible && user == "":
		r.challenge(w, req)
		return
	case !visible:
		refuse(w, http.StatusNotFound, "NAME_UNKNOWN", "there is no such image")
		return
	}

	start, found := slices.BinarySearch(tags, last)
	if found {
		start++
	}
	tags = tags[start:]
	asked, _ := strconv.Atoi(req.URL.Query().Get("n"))
	if size := min(cmp.Or(max(asked, 0), len(tags)), cmp.Or(r.options.PageSize, len(tags))); size < len(tags) {
		tags = tags[:size]
		w.Header().Set("Link", fmt.Sprintf(`<%s?n=%d&last=%s>; rel="next"`, req.URL.Path, size, url.QueryEscape(tags[size-1])))
	}
	reply(w, http.StatusOK, tagList{image, tags})
}

// caller returns who is asking: "" for anybody.
func (r *Registry) caller(req *http.Request) (user string, known bool) {
	if !r.options.Tokens {
		return r.checkPassword(req)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	user, known = r.tokens[strings.TrimPrefix(req.Header.Get("Authorization"), "Bearer ")]
	return user, known
}

func (r *Registry) checkPassword(req *http.Request) (user string, known bool) {
	user, password, given := req.BasicAuth()
	r.mu.Lock()
	defer r.mu.Unlock()
	want, exists := r.passwords[user]
	return user, !given || exists && password == want
}

func (r *Registry) issueToken(w http.ResponseWriter, req *http.Request) {
	user, known := r.checkPassword(req)
	if !known {
		refuse(w, http.StatusUnauthorized, "UNAUTHORIZED", "wrong user or password")
		return
	}
	token := rand.Text()
	r.mu.Lock()
	r.tokens[token] = user
	r.mu.Unlock()
	reply(w, http.StatusOK, map[string]string{"token": token})
}

func (r *Registry) challenge(w http.ResponseWriter, req *http.Request) {
	challenge := `Basic realm="registry"`
	if r.options.Tokens {
		realm := url.URL{Scheme: "http", Host: req.Host, Path: "/token"}
		if req.TLS != nil {
			realm.Scheme = "https"
		}
		challenge = fmt.Sprintf(`Bearer realm=%q,service="registry"`, realm.String())
	}
	w.Header().Set("WWW-Authenticate", challenge)
	refuse(w, http.StatusUnauthorized, "UNAUTHORIZED", "log in first")
}

func refuse(w http.ResponseWriter, status int, code, message string) {
	reply(w, status, map[string][]problem{"errors": {{code, message}}})
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}
