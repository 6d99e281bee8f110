package apply

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// keepIgnored gives a prepared object the live values of the fields that the rules ignore.
func keepIgnored(wanted, live *unstructured.Unstructured, manager string, ignorer *Ignorer) error {
	if len(ignorer.rules) == 0 {
		return nil
	}
	present := live.DeepCopy()
	dropUncompared(present)
	ignoredLive, err := ignorer.paths(present)
	if err != nil {
		return err
	}
	ignoredWanted, err := ignorer.paths(wanted)
	if err != nil {
		return err
	}
	// An object that is ignored as a whole is still applied as it is written.
	if ignoredLive.isEnd() || ignoredWanted.isEnd() {
		return nil
	}
	at := keeping{claimsOn(live, manager, ignorer.managers()), ignoredWanted, ignoredLive}
	wanted.Object = at.fields(wanted.Object, present.Object)
	return nil
}

// keeping is a position in both objects, with the ignored paths of each below it.
type keeping struct {
	claim        *claim
	wanted, live *pathTree
}

func (at keeping) value(wanted, live any) any {
	switch {
	case at.wanted.isEnd() || at.live.isEnd():
		return live
	case wanted != nil && live != nil && at.claim.isWhole() && at.claim.here&byIgnored != 0:
		return live
	case wanted == nil && at.live == nil:
		return nil
	}
	wantedFields, isMap := wanted.(map[string]any)
	if liveFields, ok := live.(map[string]any); ok && (isMap || wanted == nil) {
		if fields := at.fields(wantedFields, liveFields); len(fields) > 0 || isMap {
			return fields
		}
	}
	wantedItems, isList := wanted.([]any)
	if liveItems, ok := live.([]any); ok && isList {
		return at.items(wantedItems, liveItems)
	}
	return wanted
}

func (at keeping) fields(wanted, live map[string]any) map[string]any {
	return mergeFields(live, wanted, func(name string) any {
		return keeping{at.claim.field(name), at.wanted.at(name), at.live.at(name)}.value(wanted[name], live[name])
	})
}

func (at keeping) items(wanted, live []any) []any {
	pairs := make([]int, len(wanted))
	for i := range pairs {
		pairs[i] = i
	}
	if at.claim.isMergedList() {
		pairs = at.claim.pair(wanted, live)
	}
	items := slices.Clone(wanted)
	isPaired := make([]bool, len(live))
	for i, j := range pairs {
		if j < 0 || j >= len(live) {
			continue
		}
		inner := keeping{wanted: at.wanted.at(i), live: at.live.at(j)}
		if at.claim.isMergedList() {
			inner.claim = at.claim.item(live[j])
		}
		items[i], isPaired[j] = inner.value(wanted[i], live[j]), true
	}
	for j, item := range live {
		if !isPaired[j] && at.live.at(j).isEnd() {
			items = append(items, item)
		}
	}
	return items
}
