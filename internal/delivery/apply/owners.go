package apply

import (
	"encoding/json"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// owners is a set of the parties that own a field.
type owners uint8

const (
	// byApply is our manager through an apply, and byUpdate through any other write.
	byApply owners = 1 << iota
	byUpdate
	byOthers
	// byIgnored is a manager whose fields an IgnoreRule names.
	byIgnored

	byUs = byApply | byUpdate
)

// A claim is one field in an object's managed fields, of all managers together. It shows who owns the
// field, and what otherwise only a schema would: whether its parts are merged, and by which keys.
// A nil claim is a field that nobody owns.
type claim struct {
	// here owns the field itself, and below owns it or something in it.
	here, below owners
	fields      map[string]*claim
	// items are those of a merged list, by their identity in JSON.
	items map[string]*claim
	// keys are the fields that identify the items. A set of plain values has none.
	keys []string
}

func claimsOn(live *unstructured.Unstructured, manager string, ignored []string) *claim {
	root := &claim{}
	entries, _, _ := unstructured.NestedFieldNoCopy(live.Object, "metadata", "managedFields")
	list, _ := entries.([]any)
	for _, item := range list {
		entry, _ := item.(map[string]any)
		name, _ := entry["manager"].(string)
		owner := byOthers
		switch {
		case name == manager && entry["operation"] == string(metav1.ManagedFieldsOperationApply):
			owner = byApply
		case name == manager:
			owner = byUpdate
		case slices.Contains(ignored, name):
			owner |= byIgnored
		}
		if fields, ok := entry["fieldsV1"].(map[string]any); ok {
			root.add(fields, owner)
		}
	}
	return root
}

func (c *claim) add(fields map[string]any, owner owners) {
	c.below |= owner
	if _, isOwned := fields["."]; isOwned || len(fields) == 0 {
		c.here |= owner
	}
	for step, value := range fields {
		inner, _ := value.(map[string]any)
		switch kind, name, _ := strings.Cut(step, ":"); kind {
		case "f":
			childOf(&c.fields, name).add(inner, owner)
		case "k", "v":
			var identity any
			if utiljson.Unmarshal([]byte(name), &identity) != nil {
				continue
			}
			if keys, ok := identity.(map[string]any); ok && kind == "k" {
				for key := range keys {
					if !slices.Contains(c.keys, key) {
						c.keys = append(c.keys, key)
					}
				}
			}
			childOf(&c.items, canonical(identity)).add(inner, owner)
		}
	}
}

func childOf(children *map[string]*claim, name string) *claim {
	if *children == nil {
		*children = map[string]*claim{}
	}
	if (*children)[name] == nil {
		(*children)[name] = &claim{}
	}
	return (*children)[name]
}

func canonical(value any) string {
	data, _ := json.Marshal(value)
	return string(data)
}

func (c *claim) field(name string) *claim {
	if c == nil {
		return nil
	}
	return c.fields[name]
}

func (c *claim) item(value any) *claim { return c.items[identityOf(value, c.keys)] }

func (c *claim) isMergedList() bool { return c != nil && len(c.items) > 0 }

// isWhole reports whether the field is owned, and so replaced, as one piece.
func (c *claim) isWhole() bool { return c != nil && len(c.fields) == 0 && len(c.items) == 0 }

// identityOf returns a list item's values for those of keys that it has, or without keys the item itself.
func identityOf(item any, keys []string) string {
	fields, isMap := item.(map[string]any)
	if !isMap || len(keys) == 0 {
		return canonical(item)
	}
	identity := map[string]any{}
	for _, key := range keys {
		if fields[key] != nil {
			identity[key] = fields[key]
		}
	}
	return canonical(identity)
}

// pair returns, for each desired item of a merged list, the index of the live item that it stands for, or -1.
func (c *claim) pair(desired, live []any) []int {
	pairs := slices.Repeat([]int{-1}, len(desired))
	isTaken := make([]bool, len(live))
	// A manifest may leave out a key that has a default, such as a port's protocol. So the items
	// that name every key choose first, and the others then match on the keys that they have.
	byKeys := map[string][]int{}
	var keySets [][]string
	for i, item := range desired {
		fields, _ := item.(map[string]any)
		keys := slices.DeleteFunc(slices.Clone(c.keys), func(key string) bool { return fields[key] == nil })
		name := canonical(keys)
		if byKeys[name] == nil {
			keySets = append(keySets, keys)
		}
		byKeys[name] = append(byKeys[name], i)
	}
	slices.SortStableFunc(keySets, func(a, b []string) int { return len(b) - len(a) })
	for _, keys := range keySets {
		free := map[string][]int{}
		for _, areOurs := range []bool{true, false} {
			for j, item := range live {
				if owned := c.item(item); !isTaken[j] && areOurs == (owned != nil && owned.below&byUs != 0) {
					identity := identityOf(item, keys)
					free[identity] = append(free[identity], j)
				}
			}
		}
		for _, i := range byKeys[canonical(keys)] {
			identity := identityOf(desired[i], keys)
			if candidates := free[identity]; len(candidates) > 0 {
				pairs[i], isTaken[candidates[0]], free[identity] = candidates[0], true, candidates[1:]
			}
		}
	}
	return pairs
}
