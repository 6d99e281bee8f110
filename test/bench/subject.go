package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/prometheus/procfs"

	"github.com/kcp-tender/tender/test/framework"
)

// A subject is a process under measurement, which serves /metrics and /debug/pprof at url.
type subject struct {
	name, url string
	pid       int
	profiles  string
	log       func() string
	kill      func()
}

// serve starts `tender run` for one export, and waits until it is ready. The name is for its profiles.
func (b *bench) serve(ctx context.Context, name, export string, flags ...string) (*subject, error) {
	p, err := b.provider(ctx, export)
	if err != nil {
		return nil, err
	}
	return b.serveFrom(ctx, p, name, flags...)
}

func (b *bench) serveFrom(ctx context.Context, p *framework.Provider, name string, flags ...string) (*subject, error) {
	replica, err := p.Serve(ctx, append(flags, "--pprof")...)
	if err != nil {
		if replica != nil {
			replica.Kill()
		}
		return nil, err
	}
	return &subject{name: name, url: replica.OpsURL, pid: replica.PID(), profiles: b.profiles, log: replica.Log, kill: replica.Kill}, nil
}

// stop ends the process, and keeps its log if profiles are kept.
func (s *subject) stop() {
	s.kill()
	s.keep("log", []byte(s.log()))
}

func (s *subject) keep(suffix string, data []byte) {
	if s.profiles == "" {
		return
	}
	if err := os.WriteFile(filepath.Join(s.profiles, s.name+"."+suffix), data, 0o600); err != nil {
		progress("%v", err)
	}
}

func (s *subject) get(ctx context.Context, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.url+path, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s of %s: %s: %s", path, s.name, response.Status, body)
	}
	return body, err
}

// cpu returns the user and system time that the kernel has charged to the process, in steps of 10 ms.
func (s *subject) cpu() (time.Duration, error) {
	process, err := s.process()
	if err != nil {
		return 0, err
	}
	stat, err := process.Stat()
	return time.Duration(stat.CPUTime() * float64(time.Second)).Round(time.Millisecond), err
}

func (s *subject) cpuDuring(work func() error) (time.Duration, error) {
	before, err := s.cpu()
	if err != nil {
		return 0, err
	}
	if err := work(); err != nil {
		return 0, err
	}
	after, err := s.cpu()
	return after - before, err
}

func (s *subject) process() (procfs.Proc, error) {
	process, err := procfs.NewProc(s.pid)
	if err != nil {
		return process, fmt.Errorf("the benchmark needs Linux's /proc, and %s to be running: %w", s.name, err)
	}
	return process, nil
}

// memory is in bytes.
type memory struct {
	// heap is what survives a collection, and stacks what goroutines use beside it.
	heap, stacks int64
	// resident and its peak are read before the collection, as the process runs by itself.
	resident, peak int64
}

func (m memory) live() int64 { return m.heap + m.stacks }

var memStat = regexp.MustCompile(`(?s)\n# HeapAlloc = (\d+)\n.*\n# Stack = (\d+) `)

func (s *subject) memory(ctx context.Context) (memory, error) {
	process, err := s.process()
	if err != nil {
		return memory{}, err
	}
	status, err := process.NewStatus()
	if err != nil {
		return memory{}, err
	}
	// The first of two collections only moves what pools hold to their victim caches.
	profile, err := s.get(ctx, "/debug/pprof/heap?gc=1")
	if err != nil {
		return memory{}, err
	}
	s.keep("heap.pprof", profile)
	text, err := s.get(ctx, "/debug/pprof/heap?gc=1&debug=1")
	if err != nil {
		return memory{}, err
	}
	found := memStat.FindSubmatch(text)
	if found == nil {
		return memory{}, errors.New("the heap profile has no memory statistics")
	}
	m := memory{resident: int64(status.VmRSS), peak: int64(status.VmHWM)}
	m.heap, _ = strconv.ParseInt(string(found[1]), 10, 64)
	m.stacks, _ = strconv.ParseInt(string(found[2]), 10, 64)
	return m, nil
}

// profileCPU keeps a profile of the next seconds, if profiles are kept. Call wait before stop.
func (s *subject) profileCPU(ctx context.Context, seconds int) (wait func()) {
	if s.profiles == "" {
		return func() {}
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		if profile, err := s.get(ctx, "/debug/pprof/profile?seconds="+strconv.Itoa(seconds)); err == nil {
			s.keep("cpu.pprof", profile)
		}
	}()
	return func() { <-done }
}

// metrics are one reading of /metrics.
type metrics map[string]*dto.MetricFamily

func (s *subject) metrics(ctx context.Context) (metrics, error) {
	text, err := s.get(ctx, "/metrics")
	if err != nil {
		return nil, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	return parser.TextToMetricFamilies(strings.NewReader(string(text)))
}

// sum adds up the series of a counter or gauge that have all the labels, each given as name=value.
func (m metrics) sum(name string, labels ...string) float64 {
	var total float64
	for _, series := range m[name].GetMetric() {
		matches := 0
		for _, have := range series.GetLabel() {
			for _, want := range labels {
				if have.GetName()+"="+have.GetValue() == want {
					matches++
				}
			}
		}
		if matches == len(labels) {
			total += series.GetCounter().GetValue() + series.GetGauge().GetValue()
		}
	}
	return total
}

// p99Since returns the bucket bound below which a histogram's 99th percentile has lain since an earlier reading.
// It is the longest duration if no bucket holds that many.
func (m metrics) p99Since(earlier metrics, name string) time.Duration {
	within, total := map[float64]float64{}, 0.0
	for sign, family := range map[float64]*dto.MetricFamily{1: m[name], -1: earlier[name]} {
		for _, series := range family.GetMetric() {
			total += sign * float64(series.GetHistogram().GetSampleCount())
			for _, bucket := range series.GetHistogram().GetBucket() {
				within[bucket.GetUpperBound()] += sign * float64(bucket.GetCumulativeCount())
			}
		}
	}
	for _, bound := range slices.Sorted(maps.Keys(within)) {
		if within[bound] >= 0.99*total && !math.IsInf(bound, 1) {
			return time.Duration(bound * float64(time.Second))
		}
	}
	return math.MaxInt64
}
