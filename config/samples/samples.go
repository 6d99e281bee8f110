// Package samples holds the sample repositories that `tender dev` serves, and the manifests that it suggests.
package samples

import "embed"

// Repositories has a folder NAME/repo for each repository.
//
//go:embed all:*/repo
var Repositories embed.FS

// Manifests has a folder of manifests for each export.
//
//go:embed */*.yaml
var Manifests embed.FS
