package main

import (
	"errors"
	"flag"
	"fmt"
	"strconv"
)

// allGroups declares each group's flags, and returns the groups in the order in which they run:
// first those that need few workspaces, and then those that share the many.
func allGroups(flags *flag.FlagSet) []group {
	like := &specimen{}
	shared := &estate{like: like}
	latency, fairness := latencyGroups(flags, like)
	perObject, start := runtimeGroups(flags, shared)
	return []group{
		writesGroup(flags),
		latency,
		throughputGroup(flags, like),
		fairness,
		perObject,
		start,
		scaleGroup(flags, shared),
		imageGroup(flags),
		argoGroup(flags),
		fleetGroup(flags),
		agentGroup(flags),
	}
}

// count declares a flag for a size.
func count(flags *flag.FlagSet, name string, value int, usage string) *int {
	flags.Func(name, fmt.Sprintf("`number` of %s (default %d)", usage, value), func(text string) (err error) {
		if value, err = strconv.Atoi(text); err != nil || value < 1 {
			return errors.New("give a whole number of at least 1")
		}
		return nil
	})
	return &value
}
