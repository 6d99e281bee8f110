// Package samples holds the sample repositories that `tender dev` serves.
package samples

import "embed"

// Repositories has a folder NAME/repo for each repository.
//
//go:embed all:*/repo
var Repositories embed.FS
