package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"time"

	"github.com/kcp-tender/tender/internal/sandbox/process"
	"github.com/kcp-tender/tender/internal/text"
)

const (
	controlPort     = "control"
	maxControlBytes = 64 << 10
)

// serveControl lets the subcommands of `tender dev` drive the sandbox.
func (s *sandbox) serveControl() error {
	listener, err := s.folder.listen(controlPort)
	if err != nil {
		return err
	}
	want := []byte("Bearer " + s.folder.Token)
	server := &http.Server{ReadHeaderTimeout: 10 * time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), want) != 1 {
			http.Error(w, "the sandbox on this port belongs to another folder", http.StatusUnauthorized)
			return
		}
		s.control.ServeHTTP(w, r)
	})}
	s.atExit(func() { server.Close() })
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			s.fail(err)
		}
	}()
	return nil
}

// handle makes do the running sandbox's answer to call with the same route.
func handle[In, Out any](s *sandbox, route string, do func(context.Context, In) (Out, error)) {
	s.control.HandleFunc("POST "+route, func(w http.ResponseWriter, r *http.Request) {
		var in In
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxControlBytes)).Decode(&in); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		out, err := do(r.Context(), in)
		if err != nil {
			http.Error(w, err.Error(), http.StatusUnprocessableEntity)
			return
		}
		_ = json.NewEncoder(w).Encode(out) // A caller that has left needs no answer.
	})
}

// call sends in to the sandbox that runs in dir.
func call[Out any](ctx context.Context, dir, route string, in any) (out Out, err error) {
	state, err := readState(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return out, fmt.Errorf("there is no sandbox in %s: start one with `tender dev`, or name its folder with --dir", dir)
	}
	if err != nil {
		return out, err
	}
	notReady := fmt.Errorf("the sandbox in %s is not running: start it with `tender dev`, and wait for its Ready line", dir)
	port, chosen := state.Ports[controlPort]
	if !chosen {
		return out, notReady
	}
	body, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+process.Address(port)+route, bytes.NewReader(body))
	if err != nil {
		return out, err
	}
	request.Header.Set("Authorization", "Bearer "+state.Token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return out, cmp.Or(ctx.Err(), notReady)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return out, errors.New(complaint(response))
	}
	err = json.NewDecoder(response.Body).Decode(&out)
	return out, err
}

// complaint returns what a refusal says.
func complaint(response *http.Response) string {
	body, _ := io.ReadAll(io.LimitReader(response.Body, text.MessageLimit)) // A part is better than nothing.
	return cmp.Or(text.Message(string(bytes.TrimSpace(body))), response.Status)
}
