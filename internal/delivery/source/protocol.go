package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"
)

const uploadPack, receivePack = "git-upload-pack", "git-receive-pack"

var errNoAnswer = errors.New("the server's reply is empty")

// conversation is one run of a Git service: the server advertises its refs, and answers at most one message.
type conversation struct {
	advertised *packp.AdvRefs
	send       func(message []byte) (reply io.Reader, err error)
	close      func()
}

// converse has talk speak to a service. go-git's table of protocols is
// the whole process's and knows no tenants, so only its codecs are used.
func (s *Store) converse(ctx context.Context, e endpoint, service string, talk func(*conversation) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	begin := s.converseHTTP
	if e.url.Scheme == "ssh" {
		begin = s.converseSSH
	}
	c, err := begin(ctx, e, service)
	if err != nil {
		return err
	}
	defer func() { c.close() }()
	return talk(c)
}

func readAdvertisement(r io.Reader) (*packp.AdvRefs, error) {
	advertised := packp.NewAdvRefs()
	switch err := advertised.Decode(bounded(r, "its list of refs", maxRefsBytes)); {
	case errors.Is(err, packp.ErrEmptyInput):
		return nil, errNoAnswer
	case err != nil && !errors.Is(err, packp.ErrEmptyAdvRefs):
		return nil, fmt.Errorf("reading the refs: %w", err)
	}
	return advertised, nil
}

// wish says which objects to download.
type wish struct {
	wants []plumbing.Hash
	// depth is how many commits of each want. Zero means all.
	depth int
	// commitsOnly lets the server leave trees and files out.
	commitsOnly bool
}

// download asks for a pack and saves it.
func (s *Store) download(tenant string, c *conversation, w wish) (*scratch, error) {
	offered := c.advertised.Capabilities
	request := packp.NewUploadRequest()
	request.Wants = w.wants
	use := func(wanted capability.Capability) bool {
		return offered.Supports(wanted) && request.Capabilities.Set(wanted) == nil
	}
	use(capability.OFSDelta)
	use(capability.NoProgress)
	// There is nothing to acknowledge, but some hosts serve only clients that could.
	_ = use(capability.MultiACKDetailed) || use(capability.MultiACK)
	banded := use(capability.Sideband64k) || use(capability.Sideband)
	if w.depth > 0 && use(capability.Shallow) {
		request.Depth = packp.DepthCommits(w.depth)
	}
	if w.commitsOnly && use(capability.Filter) {
		request.Filter = packp.FilterTreeDepth(0)
	}
	var message bytes.Buffer
	if err := errors.Join(request.Encode(&message), pktline.NewEncoder(&message).EncodeString("done\n")); err != nil {
		return nil, err
	}

	reply, err := c.send(message.Bytes())
	if err != nil {
		return nil, err
	}
	reply = bounded(reply, "the download", s.limits.DownloadBytes)
	// The pack follows a NAK. What comes before only says where the history was cut.
	for lines := pktline.NewScanner(reply); !bytes.HasPrefix(lines.Bytes(), []byte("NAK")); {
		if !lines.Scan() {
			if err := lines.Err(); err != nil {
				return nil, err
			}
			return nil, errNoAnswer
		}
	}
	if banded {
		reply = sideband.NewDemuxer(sideband.Sideband64k, reply)
	}
	return s.save(tenant, reply)
}
