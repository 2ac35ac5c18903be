package rocegen_test

import (
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
)

var update = flag.Bool("update", false, "write testdata/api.txt anew")

// exportedAPI has a line for each exported name, field and method of this tree.
var exportedAPI = sync.OnceValue(func() (lines []string) {
	const libraries = `{{if and (ne .Name "main") .GoFiles}}{{.ImportPath}}{{end}}`
	out, err := exec.Command("go", "list", "-f", libraries, "./...").Output()
	check(err)
	// Reading what the compiler wrote is many times quicker than checking the source again.
	from := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		file, err := exec.Command("go", "list", "-export", "-f", "{{.Export}}", path).Output()
		check(err)
		return os.Open(strings.TrimSpace(string(file)))
	})
	for name := range strings.FieldsSeq(string(out)) {
		if !strings.Contains(name, "/internal/") {
			p, err := from.Import(name)
			check(err)
			lines = append(lines, describe(p)...)
		}
	}
	for i, line := range lines {
		lines[i] = madeUpResult.ReplaceAllString(line, "$1")
	}
	return lines
})

// madeUpResult matches the name that the compiler gives the result of a function that ranges over another.
var madeUpResult = regexp.MustCompile(`\(#rv\d+ (\w+)\)`)

// The listing makes each change of the API show in a review.
func TestExportedAPIIsTheCommittedOne(t *testing.T) {
	const path = "testdata/api.txt"
	if *update {
		check(os.WriteFile(path, []byte(strings.Join(exportedAPI(), "\n")+"\n"), 0o644))
	}
	text, err := os.ReadFile(path)
	check(err)
	committed := strings.Split(strings.TrimSpace(string(text)), "\n")
	for _, line := range committed {
		if !slices.Contains(exportedAPI(), line) {
			t.Errorf("gone or changed: %s", line)
		}
	}
	for _, line := range exportedAPI() {
		if !slices.Contains(committed, line) || strings.Contains(line, "/internal/") {
			t.Errorf("not in %s, or of an internal type: %s", path, line)
		}
	}
}

func describe(p *types.Package) (lines []string) {
	short := func(p *types.Package) string {
		if strings.Contains(p.Path(), "/internal/") {
			return p.Path()
		}
		return p.Name()
	}
	for _, name := range p.Scope().Names() {
		object := p.Scope().Lookup(name)
		if !object.Exported() {
			continue
		}
		line := types.ObjectString(object, short)
		if constant, ok := object.(*types.Const); ok {
			line += " = " + constant.Val().ExactString()
		}
		named, isNamed := object.Type().(*types.Named)
		if _, isType := object.(*types.TypeName); !isType || !isNamed {
			lines = append(lines, line)
			continue
		}
		line, _, isStruct := strings.Cut(line, "{")
		lines = append(lines, line)
		if fields, ok := named.Underlying().(*types.Struct); ok && isStruct {
			for field := range fields.Fields() {
				if field.Exported() {
					kind := types.TypeString(field.Type(), short)
					lines = append(lines, fmt.Sprintf("field %s.%s.%s %s", p.Name(), name, field.Name(), kind))
				}
			}
		}
		var receiver types.Type = types.NewPointer(named)
		if types.IsInterface(named) {
			receiver = named // a pointer to an interface has no methods
		}
		for method := range types.NewMethodSet(receiver).Methods() {
			if method.Obj().Exported() {
				lines = append(lines, types.SelectionString(method, short))
			}
		}
	}
	return lines
}
