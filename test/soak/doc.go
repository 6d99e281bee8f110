// Package soak runs random faults under load for as long as it is told to. Use `make soak`.
package soak
