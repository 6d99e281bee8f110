package manifest

import "fmt"

// These bound what it costs to decode the objects, which their size in bytes does not.
const (
	// ObjectLimit is the most objects in one rendering.
	ObjectLimit = 10_000
	// ValueLimit is the most maps, lists and scalars in them all.
	ValueLimit = 1_000_000
	// DepthLimit is the deepest that they nest.
	DepthLimit = 200
)

// CheckLimits returns an error if the objects are too many or too intricate.
func CheckLimits(objects []Object) error {
	if len(objects) > ObjectLimit {
		return fmt.Errorf("the source has %d objects, more than the limit of %d; split it", len(objects), ObjectLimit)
	}
	values := 0
	for _, object := range objects {
		if measure(object, &values) > DepthLimit {
			return fmt.Errorf("%s %s nests deeper than the limit of %d levels", object["kind"], Name(object), DepthLimit)
		}
	}
	if values > ValueLimit {
		return fmt.Errorf("the source's objects hold more than the limit of %d values; split it", ValueLimit)
	}
	return nil
}

// measure counts the values in value, and returns its depth.
func measure(value any, count *int) (depth int) {
	*count++
	switch value := value.(type) {
	case Object:
		for _, field := range value {
			depth = max(depth, measure(field, count))
		}
	case []any:
		for _, item := range value {
			depth = max(depth, measure(item, count))
		}
	}
	return depth + 1
}
