package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"reflect"
	"strconv"
	"strings"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/kcp-tender/tender/internal/schema"
)

// The markers that controller-gen leaves to us.
const (
	// On a kind that was published before Tender served it: the number of our first revision.
	firstRevisionMarker = "+tender:firstRevision="
	// On a list: its items may be any objects, whatever their Go type.
	looseItemsMarker = "+tender:looseItems"
)

// kind is the schema that a Go type has now, not yet numbered.
type kind struct {
	schema        *apisv1alpha1.APIResourceSchema
	firstRevision int
}

// apiPackage is what we need from the source of one group and version.
type apiPackage struct {
	group          string
	types          map[string]ast.Expr
	firstRevisions map[string]int
}

// readKinds applies our markers to the CRDs and converts them.
func readKinds(tree fs.FS, crds []*apiextensionsv1.CustomResourceDefinition) ([]kind, error) {
	dirs, err := fs.Glob(tree, "apis/*/v*")
	if err != nil {
		return nil, err
	}
	packages := map[string]apiPackage{}
	for _, dir := range dirs {
		source, err := parsePackage(tree, dir)
		if err != nil {
			return nil, err
		}
		packages[source.group+"/"+path.Base(dir)] = source
	}
	kinds := make([]kind, len(crds))
	for i, crd := range crds {
		name := crd.Spec.Names.Kind
		kinds[i].firstRevision = 1
		for _, version := range crd.Spec.Versions {
			source := packages[crd.Spec.Group+"/"+version.Name]
			source.loosen(source.types[name], version.Schema.OpenAPIV3Schema)
			kinds[i].firstRevision = max(kinds[i].firstRevision, source.firstRevisions[name])
		}
		if kinds[i].schema, _, err = schema.FromCRD(crd); err != nil {
			return nil, err
		}
		if err := schema.Validate(kinds[i].schema); err != nil {
			return nil, err
		}
	}
	return kinds, nil
}

func parsePackage(tree fs.FS, dir string) (apiPackage, error) {
	source := apiPackage{types: map[string]ast.Expr{}, firstRevisions: map[string]int{}}
	paths, err := fs.Glob(tree, dir+"/*.go")
	if err != nil {
		return source, err
	}
	for _, name := range paths {
		data, err := fs.ReadFile(tree, name)
		if err != nil {
			return source, err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, data, parser.ParseComments)
		if err != nil {
			return source, err
		}
		if group, ok := marker("+groupName=", file.Comments...); ok {
			source.group = group
		}
		if err := source.addTypes(file); err != nil {
			return source, fmt.Errorf("%s: %w", name, err)
		}
	}
	return source, nil
}

func (p apiPackage) addTypes(file *ast.File) error {
	previousEnd := file.Name.End()
	for _, declaration := range file.Decls {
		// A type's markers may stand apart from its doc comment.
		var above []*ast.CommentGroup
		for _, comment := range file.Comments {
			if comment.Pos() > previousEnd && comment.End() < declaration.Pos() {
				above = append(above, comment)
			}
		}
		previousEnd = declaration.End()
		general, ok := declaration.(*ast.GenDecl)
		if !ok || general.Tok != token.TYPE {
			continue
		}
		for _, spec := range general.Specs {
			named := spec.(*ast.TypeSpec)
			p.types[named.Name.Name] = named.Type
			if value, ok := marker(firstRevisionMarker, above...); ok {
				revision, err := strconv.Atoi(value)
				if err != nil {
					return fmt.Errorf("%s needs a number: %w", firstRevisionMarker, err)
				}
				p.firstRevisions[named.Name.Name] = revision
			}
		}
	}
	return nil
}

// loosen walks a Go type and its schema side by side, applying looseItemsMarker.
func (p apiPackage) loosen(goType ast.Expr, props *apiextensionsv1.JSONSchemaProps) {
	switch goType := goType.(type) {
	case *ast.Ident:
		p.loosen(p.types[goType.Name], props)
	case *ast.StarExpr:
		p.loosen(goType.X, props)
	case *ast.ArrayType:
		if props.Items != nil {
			p.loosen(goType.Elt, props.Items.Schema)
		}
	case *ast.MapType:
		if props.AdditionalProperties != nil && props.AdditionalProperties.Schema != nil {
			p.loosen(goType.Value, props.AdditionalProperties.Schema)
		}
	case *ast.StructType:
		for _, field := range goType.Fields.List {
			p.loosenField(field, props)
		}
	}
}

func (p apiPackage) loosenField(field *ast.Field, parent *apiextensionsv1.JSONSchemaProps) {
	if field.Tag == nil {
		return
	}
	name, _, _ := strings.Cut(reflect.StructTag(strings.Trim(field.Tag.Value, "`")).Get("json"), ",")
	if name == "" {
		p.loosen(field.Type, parent)
		return
	}
	props, ok := parent.Properties[name]
	if !ok {
		return
	}
	if _, loose := marker(looseItemsMarker, field.Doc); loose {
		props.XListType, props.XListMapKeys = nil, nil
		props.Items = &apiextensionsv1.JSONSchemaPropsOrArray{
			Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)},
		}
	} else {
		p.loosen(field.Type, &props)
	}
	parent.Properties[name] = props
}

// marker returns the rest of the first comment line that starts with prefix.
func marker(prefix string, comments ...*ast.CommentGroup) (string, bool) {
	for _, comment := range comments {
		for line := range strings.Lines(comment.Text()) {
			if value, ok := strings.CutPrefix(strings.TrimSpace(line), prefix); ok {
				return value, true
			}
		}
	}
	return "", false
}
