package localmarket

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

const (
	journalName   = "market.jsonl"
	journalFormat = 1
)

type journalHeader struct {
	Format int `json:"format"`
	// Secret signs session tokens, so that they outlive a restart.
	Secret string `json:"secret"`
}

// journal is a file of JSON lines: a header, then every change in order. A nil journal stores nothing.
type journal struct {
	file *os.File
	// size ends at the last whole line. Writing there covers whatever a failed or killed write left.
	size int64
}

func (m *Market) openJournal(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	path := filepath.Join(dir, journalName)
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return err
	}
	m.journal = &journal{file: file}
	reader := bufio.NewReader(file)
	for number := 1; ; number++ {
		line, err := reader.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			break // A line without its end was never acknowledged.
		}
		if err == nil {
			err = m.replay(number, line)
		}
		if err != nil {
			return fmt.Errorf("reading line %d of %s: %w; move the file away to start an empty market", number, path, err)
		}
		m.journal.size += int64(len(line))
	}
	if m.journal.size == 0 {
		return m.journal.append(journalHeader{Format: journalFormat, Secret: m.secret})
	}
	return nil
}

func (m *Market) replay(number int, line []byte) error {
	if number == 1 {
		var header journalHeader
		if err := json.Unmarshal(line, &header); err != nil {
			return err
		}
		if header.Format != journalFormat {
			return fmt.Errorf("it has format %d, and this version of tender reads format %d", header.Format, journalFormat)
		}
		m.secret = header.Secret
		return nil
	}
	var c change
	if err := json.Unmarshal(line, &c); err != nil {
		return err
	}
	if c.Account == nil && m.accounts[c.DID] == nil {
		return fmt.Errorf("it changes the unknown account %q", c.DID)
	}
	m.apply(&c)
	return nil
}

// append does not sync: what the kernel holds survives a killed process, and a sandbox need not survive more.
func (j *journal) append(entry any) error {
	if j == nil {
		return nil
	}
	line, err := json.Marshal(entry)
	if err != nil {
		return err
	}
	n, err := j.file.WriteAt(append(line, '\n'), j.size)
	if err != nil {
		return fmt.Errorf("storing the sandbox market: %w", err)
	}
	j.size += int64(n)
	return nil
}

func (j *journal) close() error {
	if j == nil {
		return nil
	}
	if err := j.file.Close(); !errors.Is(err, os.ErrClosed) {
		return err
	}
	return nil
}
