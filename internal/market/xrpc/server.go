// Package xrpc serves the calls that requesters make to a Bidder. It faces the
// internet: a call reaches the Backend only once it is well formed, authentic and within limits.
package xrpc

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/go-logr/logr"
	strictjson "sigs.k8s.io/json"

	"github.com/kcp-tender/tender/internal/egress"
	"github.com/kcp-tender/tender/internal/market"
)

const (
	// PathPrefix is where to mount the Server, without stripping it.
	PathPrefix = "/bidders/"

	maxNameLength = 253
	bodyTimeout   = 10 * time.Second
)

// Address names a Bidder.
type Address struct {
	Cluster string
	Name    string
}

// URL is the Bidder's endpoint, as its records give it.
func (a Address) URL(publicURL string) string {
	return strings.TrimRight(publicURL, "/") + PathPrefix + url.PathEscape(a.Cluster) + "/" + url.PathEscape(a.Name)
}

// Backend answers the calls. In each, caller is authenticated and is the author of the record
// that the input names, which is in the right collection but has not been fetched.
// An *Error goes to the caller as it is; any other error is logged, and becomes a 500.
type Backend interface {
	// BidderDID is called before the caller is authenticated, so it must answer from memory.
	// Its errors are NotFound and Unavailable.
	BidderDID(ctx context.Context, bidder Address) (string, error)

	SubmitRFP(ctx context.Context, bidder Address, caller string, input market.SubmitRFPInput) (market.SubmitRFPOutput, error)
	SubmitAccept(ctx context.Context, bidder Address, caller string, input market.SubmitAcceptInput) (market.SubmitAcceptOutput, error)
	SubmitEvent(ctx context.Context, bidder Address, caller string, input market.SubmitRecordInput) (market.SubmitRecordOutput, error)
}

// Options configure a Server.
type Options struct {
	Backend   Backend
	Directory Directory
	// PublicURL is the provider's address, from which the audiences of tokens derive.
	PublicURL string
	Limits    Limits
	// OnReply, if set, is told of each reply. Its method is one of the three NSIDs, or "".
	OnReply func(method string, status int)
	// Now replaces the clock.
	Now func() time.Time
}

// Server is the http.Handler for /bidders/{cluster}/{name}/xrpc/{nsid}.
type Server struct {
	options Options
	limiter *limiter
}

// NewServer returns a Server. It logs with the logger in each request's context.
func NewServer(options Options) *Server {
	options.Limits = options.Limits.withDefaults()
	if options.Now == nil {
		options.Now = time.Now
	}
	return &Server{options, newLimiter(options.Limits, options.Now)}
}

// method is one of the calls.
type method struct {
	nsid       string
	collection string
	lane       lane
}

// call is one request to a Bidder.
type call struct {
	method
	to Address
	w  http.ResponseWriter
	r  *http.Request
}

var methods = map[string]method{
	market.NSIDSubmitRFP:    {market.NSIDSubmitRFP, market.NSIDRFP, rfpLane},
	market.NSIDSubmitAccept: {market.NSIDSubmitAccept, market.NSIDAccept, contractLane},
	market.NSIDSubmitEvent:  {market.NSIDSubmitEvent, market.NSIDEvent, contractLane},
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c, err := route(w, r)
	var output any
	if err == nil {
		output, err = s.dispatch(c)
	}
	status := http.StatusOK
	if err == nil {
		writeJSON(w, status, output)
	} else {
		refusal, ok := errors.AsType[*Error](err)
		if !ok {
			logr.FromContextOrDiscard(r.Context()).Error(err, "Market call failed", "method", c.nsid, "workspace", c.to.Cluster, "bidder", c.to.Name)
			refusal = Errorf(http.StatusInternalServerError, "InternalServerError", "the call failed on our side; try again")
		}
		status = refusal.Status
		refusal.Write(w)
	}
	if s.options.OnReply != nil {
		s.options.OnReply(c.nsid, status)
	}
}

func route(w http.ResponseWriter, r *http.Request) (call, error) {
	path, ok := strings.CutPrefix(r.URL.Path, PathPrefix)
	parts := strings.SplitN(path, "/", 4)
	if !ok || len(parts) != 4 || !isName(parts[0]) || !isName(parts[1]) || parts[2] != "xrpc" {
		return call{}, NotFound("calls go to %s{cluster}/{name}/xrpc/{method}", PathPrefix)
	}
	m, ok := methods[parts[3]]
	if !ok {
		return call{}, Errorf(http.StatusNotImplemented, "MethodNotImplemented", "a Bidder serves submitRfp, submitAccept and submitEvent")
	}
	// The names are copied because the limiter keeps them, and they are part of a request line of any length.
	c := call{m, Address{strings.Clone(parts[0]), strings.Clone(parts[1])}, w, r}
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		return c, Errorf(http.StatusMethodNotAllowed, "InvalidRequest", "use POST")
	}
	return c, nil
}

func isName(s string) bool {
	return s != "" && len(s) <= maxNameLength && s[0] != '.' && strings.Trim(s, "abcdefghijklmnopqrstuvwxyz0123456789.:-") == ""
}

func (s *Server) dispatch(c call) (any, error) {
	ctx, cancel := context.WithTimeout(egress.WithTenant(c.r.Context(), c.to.Cluster), s.options.Limits.Timeout)
	defer cancel()
	backend := s.options.Backend
	switch c.nsid {
	case market.NSIDSubmitRFP:
		return serve(ctx, s, c, backend.SubmitRFP, func(out market.SubmitRFPOutput) bool { return out.OK })
	case market.NSIDSubmitAccept:
		return serve(ctx, s, c, backend.SubmitAccept, func(market.SubmitAcceptOutput) bool { return true })
	default:
		// Anyone can have an event of an unknown kind acknowledged.
		return serve(ctx, s, c, backend.SubmitEvent, func(market.SubmitRecordOutput) bool { return false })
	}
}

func serve[In interface{ Ref() market.Ref }, Out any](
	ctx context.Context, s *Server, c call,
	answer func(context.Context, Address, string, In) (Out, error), makesPartner func(Out) bool,
) (any, error) {
	var input In
	if err := s.readBody(c, &input); err != nil {
		return nil, err
	}
	ref := input.Ref()
	if ref.URI == "" || ref.CID == "" {
		return nil, InvalidRequest("the body must give the record's URI and CID, as the lexicon of %s names them", c.nsid)
	}
	if err := ref.Validate(); err != nil {
		return nil, InvalidRequest("%v", err)
	}
	if ref.Collection() != c.collection {
		return nil, InvalidRequest("%s is not a %s record", ref.URI, c.collection)
	}
	caller, err := s.authenticate(ctx, c)
	if err != nil {
		return nil, err
	}
	if caller != ref.Repo() {
		return nil, Forbidden("the token is from %s, who is not the author of %s", caller, ref.URI)
	}
	if err := s.limiter.call(c.to, caller, c.lane); err != nil {
		return nil, err
	}
	output, err := answer(ctx, c.to, caller, input)
	if err == nil && makesPartner(output) {
		s.limiter.addPartner(c.to, caller)
	}
	return output, err
}

func (s *Server) readBody(c call, into any) error {
	limit := s.options.Limits.MaxBodyBytes
	tooLarge := func() error {
		return Errorf(http.StatusRequestEntityTooLarge, "PayloadTooLarge", "the body is larger than the limit of %d bytes", limit)
	}
	if c.r.ContentLength > limit {
		return tooLarge()
	}
	// Not every ResponseWriter has deadlines; the server's own then apply.
	control := http.NewResponseController(c.w)
	_ = control.SetReadDeadline(time.Now().Add(min(bodyTimeout, s.options.Limits.Timeout)))
	body, err := io.ReadAll(http.MaxBytesReader(c.w, c.r.Body, limit))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return tooLarge()
	}
	if err != nil {
		return InvalidRequest("the body did not arrive whole and in time")
	}
	// Left in place, the deadline would cancel the request's context.
	_ = control.SetReadDeadline(time.Time{})
	if err := strictjson.UnmarshalCaseSensitivePreserveInts(body, into); err != nil {
		return InvalidRequest("the body is not the JSON input of %s: %v", c.nsid, err)
	}
	return nil
}

// authenticate goes from the cheapest check to the dearest.
func (s *Server) authenticate(ctx context.Context, c call) (caller string, err error) {
	t, err := parseToken(c.r.Header.Get("Authorization"), c.nsid, s.options.Now())
	if err != nil {
		return "", err
	}
	bidderDID, err := s.options.Backend.BidderDID(ctx, c.to)
	if err != nil {
		return "", err
	}
	if err := t.checkAudience(Audiences(s.options.PublicURL, bidderDID)); err != nil {
		return "", err
	}
	if !s.options.Directory.Knows(t.Issuer) {
		if err := s.limiter.resolve(c.to, t.Issuer, c.lane); err != nil {
			return "", err
		}
	}
	mayRefresh := func() error { return s.limiter.refresh(c.to, t.Issuer, c.lane) }
	if err := t.checkSignature(ctx, s.options.Directory, mayRefresh); err != nil {
		return "", err
	}
	return t.Issuer, nil
}
