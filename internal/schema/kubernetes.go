package schema

import (
	"path"
	"reflect"
	"slices"
	"strings"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
)

// customShapes are the Kubernetes types whose JSON does not follow from their Go fields.
var customShapes = map[reflect.Type]*shape{
	reflect.TypeFor[metav1.Time]():                     {types: typeString | typeNull, format: "date-time"},
	reflect.TypeFor[metav1.MicroTime]():                {types: typeString | typeNull, format: "date-time"},
	reflect.TypeFor[metav1.Duration]():                 {types: typeString},
	reflect.TypeFor[metav1.FieldsV1]():                 {types: typeObject},
	reflect.TypeFor[intstr.IntOrString]():              {types: typeIntOrString},
	reflect.TypeFor[resource.Quantity]():               {types: typeNumber | typeString},
	reflect.TypeFor[runtime.RawExtension]():            anything,
	reflect.TypeFor[apiextensionsv1.JSON]():            anything,
	reflect.TypeFor[apiextensionsv1.JSONSchemaProps](): {types: typeObject},
	reflect.TypeFor[[]byte]():                          {types: typeString},
}

// kubernetesShapes holds the types of Kubernetes' own APIs by their OpenAPI
// names, such as io.k8s.api.core.v1.PodSpec. They come from the Go types that are
// linked in anyway, so no copy of Kubernetes' schemas has to be kept current.
var kubernetesShapes = sync.OnceValue(func() map[string]*shape {
	types := goShapes{}
	for _, goType := range clientscheme.Scheme.AllKnownTypes() {
		types.of(goType)
	}
	for _, value := range []any{metav1.GroupKind{}, metav1.GroupResource{}, metav1.GroupVersionKind{}, metav1.GroupVersionResource{}, metav1.TypeMeta{}} {
		types.of(reflect.TypeOf(value))
	}
	for goType := range customShapes {
		types.of(goType)
	}
	byName := map[string]*shape{}
	for goType, s := range types {
		if rest, ok := strings.CutPrefix(goType.PkgPath(), "k8s.io/"); ok {
			byName["io.k8s."+strings.ReplaceAll(rest, "/", ".")+"."+goType.Name()] = s
		}
	}
	return byName
})

// kubernetesShape returns the well-known type that ends a reference, or nil.
func kubernetesShape(ref string) *shape {
	name := path.Base(ref)
	if !strings.HasPrefix(name, "io.k8s.") {
		return nil
	}
	return kubernetesShapes()[name]
}

type goShapes map[reflect.Type]*shape

func (g goShapes) of(goType reflect.Type) *shape {
	if s, ok := g[goType]; ok {
		return s
	}
	// This stands while the type is being read, in case it contains itself.
	g[goType] = anything
	g[goType] = g.read(goType)
	return g[goType]
}

func (g goShapes) read(goType reflect.Type) *shape {
	if s, ok := customShapes[goType]; ok {
		return s
	}
	switch goType.Kind() {
	case reflect.Pointer:
		return g.of(goType.Elem())
	case reflect.Bool:
		return &shape{types: typeBoolean}
	case reflect.String:
		return &shape{types: typeString}
	case reflect.Int32, reflect.Int64:
		return &shape{types: typeInteger, format: goType.Kind().String()}
	case reflect.Slice:
		return &shape{types: typeArray, arrayShape: arrayShape{items: g.of(goType.Elem())}}
	case reflect.Map:
		return &shape{types: typeObject, objectShape: objectShape{others: g.of(goType.Elem())}}
	case reflect.Struct:
		// A newer Kubernetes may have more fields, so others stays open.
		s := &shape{types: typeObject, objectShape: objectShape{properties: map[string]*shape{}}}
		g.addFields(s, goType)
		return s
	}
	return anything
}

func (g goShapes) addFields(s *shape, goType reflect.Type) {
	for field := range goType.Fields() {
		tag := strings.Split(field.Tag.Get("json"), ",")
		switch {
		case tag[0] == "" && field.Anonymous && field.Type.Kind() == reflect.Struct:
			g.addFields(s, field.Type)
		case tag[0] != "" && tag[0] != "-":
			s.properties[tag[0]] = g.of(field.Type)
			// Only comments in the Go source say which of these fields are required.
			if !slices.Contains(tag, "omitempty") {
				s.loosened = []string{"the required fields of Kubernetes' " + goType.Name() + " are not checked"}
			}
		}
	}
}
