package images

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// These keep what a page needs in memory small, whatever its length.
const (
	maxValueBytes = 256 << 10
	maxDepth      = 32
)

var errNotAList = errors.New("the registry's reply is not a list of tags")

// page reads a reply token by token.
type page struct {
	body    io.Reader
	decoder *json.Decoder
	// unspent is how much more the decoder may read before it yields a token.
	unspent int
}

// decodePage passes each tag of a reply to add.
func decodePage(body io.Reader, add func(tag string) error) error {
	p := &page{body: body}
	p.decoder = json.NewDecoder(p)
	p.decoder.UseNumber()
	if start, err := p.token(); err != nil || start != json.Delim('{') {
		return orNotAList(err)
	}
	for isList := false; ; {
		key, err := p.token()
		switch {
		case err != nil:
		case key == json.Delim('}') && isList:
			return nil
		case key == json.Delim('}'):
			err = errNotAList
		case key == "tags":
			err = p.tags(add)
		default:
			err = p.skipValue()
		}
		if err != nil {
			return err
		}
		// Some registries leave "tags" out when there are none.
		isList = isList || key == "tags" || key == "name"
	}
}

func (p *page) tags(add func(string) error) error {
	if start, err := p.token(); err != nil || start == nil {
		return err
	} else if start != json.Delim('[') {
		return errNotAList
	}
	for {
		token, err := p.token()
		if token == json.Delim(']') {
			return nil
		}
		tag, isText := token.(string)
		if !isText {
			return orNotAList(err)
		}
		if err := add(tag); err != nil {
			return err
		}
	}
}

func (p *page) skipValue() error {
	for depth := 0; depth <= maxDepth; {
		token, err := p.token()
		switch token {
		case json.Delim('{'), json.Delim('['):
			depth++
		case json.Delim('}'), json.Delim(']'):
			depth--
		}
		if err != nil || depth == 0 {
			return err
		}
	}
	return fmt.Errorf("%w: it is nested deeper than the limit of %d", errNotAList, maxDepth)
}

func (p *page) token() (json.Token, error) {
	p.unspent = maxValueBytes
	token, err := p.decoder.Token()
	if _, isSyntax := errors.AsType[*json.SyntaxError](err); isSyntax || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = fmt.Errorf("%w: %w", errNotAList, err)
	}
	return token, err
}

// Read feeds the decoder.
func (p *page) Read(buffer []byte) (int, error) {
	if p.unspent == 0 {
		return 0, fmt.Errorf("%w: one value in it is longer than the limit of %d KiB", errNotAList, maxValueBytes>>10)
	}
	n, err := p.body.Read(buffer[:min(len(buffer), p.unspent)])
	p.unspent -= n
	return n, err
}

func orNotAList(err error) error {
	if err == nil {
		return errNotAList
	}
	return err
}
