package qemu

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
)

const (
	consoleDevice = "console"
	// logLimit bounds the console's ring, and each log file.
	logLimit       = 1 << 20
	monitorTimeout = 30 * time.Second
	tendedAtOnce   = 8
)

// endings are the states from which a guest does not come back by itself.
var endings = map[string]string{
	"shutdown":       "the guest powered off",
	"guest-panicked": "the guest panicked",
	"internal-error": "QEMU met an internal error",
	"io-error":       "the guest's disk could not be written; the host's may be full",
}

// Tend moves each machine's console output to its log, and notes the guests that have stopped. Call it every second or so.
func (h *Host) Tend(ctx context.Context) {
	ids, _ := h.ids() // Machines reports that.
	var tending errgroup.Group
	tending.SetLimit(tendedAtOnce)
	for _, id := range ids {
		tending.Go(func() error {
			// The machine may be starting, or being erased.
			if err := h.folder(id).tend(ctx); err != nil {
				logr.FromContextOrDiscard(ctx).V(1).Info("QEMU did not answer", "machine", id, "cause", err.Error())
			}
			return nil
		})
	}
	_ = tending.Wait()
}

func (f folder) tend(ctx context.Context) error {
	if info, err := os.Stat(f.path(qemuLog)); err == nil && info.Size() > logLimit {
		if err := os.Truncate(f.path(qemuLog), 0); err != nil {
			return err
		}
	}
	state, err := f.guestState(ctx)
	if err != nil {
		return err
	}
	var output []byte
	if err = f.ask(ctx, "ringbuf-read", &ringRead{Device: consoleDevice, Size: logLimit, Format: "base64"}, &output); err == nil && len(output) > 0 {
		err = f.appendConsole(output)
	}
	if why, ended := endings[state]; ended {
		return errors.Join(err, writeJSON(f.path(endFile), why))
	}
	return err
}

// appendConsole keeps the log and the one before it, each within logLimit.
func (f folder) appendConsole(output []byte) error {
	path := f.path(consoleLog)
	if info, err := os.Stat(path); err == nil && info.Size()+int64(len(output)) > logLimit {
		if err := os.Rename(path, path+".1"); err != nil {
			return err
		}
	}
	log, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = log.Write(output)
	return errors.Join(err, log.Close())
}

func (f folder) guestState(ctx context.Context) (string, error) {
	var answer struct {
		Status string `json:"status"`
	}
	err := f.ask(ctx, "query-status", nil, &answer)
	return answer.Status, err
}

type ringRead struct {
	Device string `json:"device"`
	Size   int    `json:"size"`
	Format string `json:"format"`
}

type command struct {
	Execute   string    `json:"execute"`
	Arguments *ringRead `json:"arguments,omitempty"`
	ID        string    `json:"id"`
}

type reply struct {
	ID     string          `json:"id"`
	Return json.RawMessage `json:"return"`
	Error  *struct {
		Description string `json:"desc"`
	} `json:"error"`
}

// ask runs one command of QEMU's machine protocol.
func (f folder) ask(ctx context.Context, name string, arguments *ringRead, answer any) error {
	ctx, cancel := context.WithTimeout(ctx, monitorTimeout)
	defer cancel()
	conn, err := (&net.Dialer{}).DialContext(ctx, "unix", f.path(monitorFile))
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })

	replies := json.NewDecoder(io.LimitReader(conn, 2*logLimit))
	var last reply
	if err := replies.Decode(&last); err != nil { // The greeting.
		return err
	}
	for _, c := range []command{{"qmp_capabilities", nil, "hello"}, {name, arguments, name}} {
		if err := json.NewEncoder(conn).Encode(c); err != nil {
			return err
		}
		for last.ID != c.ID { // Events come in between.
			last = reply{}
			if err := replies.Decode(&last); err != nil {
				return err
			}
		}
		if last.Error != nil {
			return errors.New(last.Error.Description)
		}
	}
	return json.Unmarshal(last.Return, answer)
}
