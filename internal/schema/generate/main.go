// Command generate writes apiresourceschemas/ from the Go types under apis/ and
// points the files in apiexports/ at the current revisions. Run it from the
// root of the repository.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
)

func main() {
	verify := flag.Bool("verify", false, "write nothing; fail if generated files are stale or a released schema was edited")
	release := flag.Bool("release", false, "mark the current revisions as released, after which they never change")
	flag.Parse()
	if err := run(*verify, *release); err != nil {
		fmt.Fprintln(os.Stderr, "generate:", err)
		os.Exit(1)
	}
}

func run(verify, release bool) error {
	if verify && release {
		return errors.New("choose one of -verify and -release")
	}
	crds, deepCopies, err := runControllerGen()
	if err != nil {
		return err
	}
	tree := os.DirFS(".")
	kinds, err := readKinds(tree, crds)
	if err != nil {
		return err
	}
	edits, err := plan(tree, kinds, release)
	if err != nil {
		return err
	}
	if !verify {
		return edits.apply(".")
	}
	stale, err := staleDeepCopies(tree, deepCopies)
	if err != nil {
		return err
	}
	if stale = append(stale, edits.paths()...); len(stale) > 0 {
		return fmt.Errorf("run `make generate` and commit the result; these are stale:\n  %s", strings.Join(stale, "\n  "))
	}
	return nil
}
