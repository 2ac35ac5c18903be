package dta

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/scenario"
)

func TestEveryPrimitiveHasAWholeKind(t *testing.T) {
	var names []scenario.Primitive
	for p := range NumPrimitives {
		row := &primitives[p]
		if row.kind == nil {
			t.Fatalf("no file defines primitive %d", p)
		}
		if (row.hashed != nil) != (row.Redundancy > 0) {
			t.Errorf("%v has redundancy %d, and implements hashedKind: %v", p, row.Redundancy, row.hashed != nil)
		}
		names = append(names, p.Name())
	}
	if want := scenario.Plain.Values(); !slices.Equal(names, want) {
		t.Errorf("the table has %v, and scenario has %v", names, want)
	}
}

// mayAsk lists the tests for a primitive that stand outside this package, with the reason for each.
var mayAsk = map[string]string{
	"scenario/workload.go: Plain":           "this package imports scenario, so scenario cannot import it",
	"cmd/rocegen/demo.go: rocegen.KeyWrite": "the command that it prints leaves out the default",
}

func TestNoOtherPackageAsksWhichPrimitive(t *testing.T) {
	root := os.DirFS("../..")
	unused := maps.Clone(mayAsk)
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (entry.Name() == "testdata" || entry.Name()[0] == '.'):
			return fs.SkipDir
		case path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") || path.Dir(name) == "internal/dta":
			return nil
		}
		text, err := fs.ReadFile(root, name)
		if err != nil {
			return err
		}
		files := token.NewFileSet()
		file, err := parser.ParseFile(files, name, text, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for node := range ast.Preorder(file) {
			for _, operand := range tested(node) {
				if !namesPrimitive(file.Name.Name, operand) {
					continue
				}
				constant := types.ExprString(operand)
				key := name + ": " + constant
				delete(unused, key)
				if mayAsk[key] == "" {
					t.Errorf("%v tests for %s; ask the layout or its traits", files.Position(operand.Pos()), constant)
				}
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	for key := range unused {
		t.Errorf("%q is no longer found; take it out of mayAsk", key)
	}
}

// tested returns the expressions that a node compares, switches on or counts up to.
func tested(node ast.Node) []ast.Expr {
	switch n := node.(type) {
	case *ast.BinaryExpr:
		return []ast.Expr{n.X, n.Y}
	case *ast.CaseClause:
		return n.List
	case *ast.SwitchStmt:
		return []ast.Expr{n.Tag}
	case *ast.RangeStmt:
		return []ast.Expr{n.X}
	case *ast.ArrayType:
		return []ast.Expr{n.Len}
	}
	return nil
}

// namesPrimitive reports whether an expression in a package is the constant of a primitive.
func namesPrimitive(pkg string, e ast.Expr) bool {
	if e == nil {
		return false
	}
	name := types.ExprString(ast.Unparen(e))
	if qualifier, rest, found := strings.Cut(name, "."); found {
		pkg, name = qualifier, rest
	}
	if !token.IsExported(name) {
		return false
	}
	name = strings.ToLower(name)
	if pkg == "dta" {
		return slices.Contains(PrimitiveNames, name)
	}
	return (pkg == "scenario" || pkg == "rocegen") &&
		(name == "plain" || name != Write.String() && slices.Contains(PrimitiveNames, name))
}
