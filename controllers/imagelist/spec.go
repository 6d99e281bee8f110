package imagelist

import (
	"fmt"

	"k8s.io/apimachinery/pkg/labels"

	api "github.com/kcp-tender/tender/apis/eraser/v1"
)

// defaultSelector is the one that Eraser ships with.
const defaultSelector = "kubernetes.io/os=windows"

type hostFilter struct {
	include   bool
	selectors []labels.Selector
}

// check holds a spec to the limits that its schema cannot state without refusing what Eraser accepts, and reads its filter.
func check(spec api.ImageListSpec) (hostFilter, error) {
	if len(spec.Images) > api.MaxEntries {
		return hostFilter{}, fmt.Errorf("spec.images has %d entries, and the limit is %d; remove them in several runs", len(spec.Images), api.MaxEntries)
	}
	for i, entry := range spec.Images {
		if len(entry) > api.MaxEntryLength {
			return hostFilter{}, fmt.Errorf("spec.images[%d] is longer than the limit of %d bytes; give one image in each entry", i, api.MaxEntryLength)
		}
	}
	var filter hostFilter
	texts := []string{defaultSelector}
	if spec.HostFilter != nil {
		filter.include, texts = spec.HostFilter.Type == api.FilterInclude, spec.HostFilter.Selectors
	}
	for _, written := range append([]string{api.FilterLabel}, texts...) {
		selector, err := labels.Parse(written)
		if err != nil {
			return hostFilter{}, fmt.Errorf("%q in spec.hostFilter.selectors is not a label selector such as zone=a: %w", written, err)
		}
		if selector.Empty() {
			return hostFilter{}, fmt.Errorf("%q in spec.hostFilter.selectors is blank, and would match every host; remove it", written)
		}
		filter.selectors = append(filter.selectors, selector)
	}
	return filter, nil
}

// skips says why a host with these labels is left out, or "" if it takes part.
func (f hostFilter) skips(hostLabels labels.Set) string {
	for _, selector := range f.selectors {
		if !selector.Matches(hostLabels) {
			continue
		}
		if f.include {
			return ""
		}
		return fmt.Sprintf("its labels match %q, which the filter excludes", selector)
	}
	if f.include {
		return fmt.Sprintf("its labels match none of %q, which the filter includes", f.selectors)
	}
	return ""
}
