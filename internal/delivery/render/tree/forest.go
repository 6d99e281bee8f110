package tree

import (
	"errors"
	"slices"
)

// ErrIncomplete says that rendering cannot go on until a Forest's Missing are fetched.
var ErrIncomplete = errors.New("something must be fetched first")

// Remote is a Git repository or a chart that a source refers to.
type Remote struct {
	URL string
	// Chart is the chart's name, and empty for Git.
	Chart string
	// Version is a revision, or a chart's version or range.
	Version string
}

// Fetched is where a Remote is on disk.
type Fetched struct {
	Remote   Remote
	Location Location
}

// Forest is all the checkouts of one rendering. They stay open for the life of the process.
type Forest struct {
	Fetched []Fetched
	// Missing are the remotes that were asked for and are not among Fetched.
	Missing []Remote

	open map[Checkout]*Tree
}

// Open returns a checkout's tree.
func (f *Forest) Open(checkout Checkout) (*Tree, error) {
	if t, ok := f.open[checkout]; ok {
		return t, nil
	}
	t, err := Open(checkout)
	if err != nil {
		return nil, err
	}
	if f.open == nil {
		f.open = map[Checkout]*Tree{}
	}
	f.open[checkout] = t
	return t, nil
}

// Read returns a file's content.
func (f *Forest) Read(file Location) ([]byte, error) {
	t, err := f.Open(file.Checkout)
	if err != nil {
		return nil, err
	}
	return t.Read(file.Path)
}

// Find returns where a remote is. If it is not here it is added to Missing, so that
// the caller can go on and have all that it lacks fetched at once.
func (f *Forest) Find(remote Remote) (Location, bool) {
	for _, fetched := range f.Fetched {
		if fetched.Remote == remote {
			return fetched.Location, true
		}
	}
	if !slices.Contains(f.Missing, remote) {
		f.Missing = append(f.Missing, remote)
	}
	return Location{}, false
}
