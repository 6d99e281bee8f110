package main

import "flag"

// allGroups declares each group's flags, and returns the groups in the order in which they run.
func allGroups(_ *flag.FlagSet) []group {
	return []group{}
}
