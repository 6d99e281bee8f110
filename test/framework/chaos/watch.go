package chaos

import (
	"context"
	"net/http"
	"slices"
	"sync/atomic"
)

// An Outage keeps news of some resources from a replica, until End.
type Outage struct {
	line      *Line
	resources []string
	isCut     bool
	hits      atomic.Int64
	ended     chan struct{}
}

// HoldWatches makes the replica's caches of some resources stale, or of all if none
// is named. Their watches stay open, and deliver what they held back at the end.
func (l *Line) HoldWatches(resources ...string) *Outage { return l.begin(resources, false) }

// CutWatches closes the watches of some resources, or of all if none is named, and refuses
// new ones and lists. A replica that was refused lists again, so it misses what came between.
func (l *Line) CutWatches(resources ...string) *Outage {
	outage := l.begin(resources, true)
	for key := range l.watches.Range {
		if stream, ok := key.(*watchStream); ok && outage.covers(stream.resource) {
			stream.cut()
		}
	}
	return outage
}

func (l *Line) begin(resources []string, isCut bool) *Outage {
	outage := &Outage{line: l, resources: resources, isCut: isCut, ended: make(chan struct{})}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.outages[outage] = struct{}{}
	return outage
}

func (l *Line) outageOf(resource string, isCut bool) *Outage {
	l.mu.Lock()
	defer l.mu.Unlock()
	for outage := range l.outages {
		if outage.isCut == isCut && outage.covers(resource) {
			return outage
		}
	}
	return nil
}

func (o *Outage) covers(resource string) bool {
	return len(o.resources) == 0 || slices.Contains(o.resources, resource)
}

// Hits counts the watches that had something held back, or the requests that were refused.
func (o *Outage) Hits() int { return int(o.hits.Load()) }

// End lets the news through again. It may be repeated.
func (o *Outage) End() {
	o.line.mu.Lock()
	defer o.line.mu.Unlock()
	if _, lasts := o.line.outages[o]; lasts {
		delete(o.line.outages, o)
		close(o.ended)
	}
}

// watchStream is the reply to one watch.
type watchStream struct {
	http.ResponseWriter
	line     *Line
	resource string
	done     <-chan struct{}
	cut      context.CancelFunc
}

func (s *watchStream) Unwrap() http.ResponseWriter { return s.ResponseWriter }

func (s *watchStream) Write(data []byte) (int, error) {
	if s.line.outageOf(s.resource, true) != nil {
		return 0, context.Canceled // It opened just as the others were cut.
	}
	for hold := s.line.outageOf(s.resource, false); hold != nil; hold = s.line.outageOf(s.resource, false) {
		hold.hits.Add(1)
		select {
		case <-hold.ended:
		case <-s.done:
			return 0, context.Canceled
		}
	}
	return s.ResponseWriter.Write(data)
}
