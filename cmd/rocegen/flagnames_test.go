package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/bench"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
)

// libraryStrings returns the string literals of the library's code, by file.
func libraryStrings(t *testing.T) map[string][]string {
	notLibrary := []string{"cmd", "bench", "docs", "internal/ingest", "internal/lab"}
	tree := os.DirFS("../..")
	literals := map[string][]string{}
	labtest.Check(t, fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (slices.Contains(notLibrary, name) || name != "." && entry.Name()[0] == '.'):
			return fs.SkipDir
		case path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), "../../"+name, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for node := range ast.Preorder(file) {
			if literal, ok := node.(*ast.BasicLit); ok && literal.Kind == token.STRING {
				literals[name] = append(literals[name], literal.Value)
			}
		}
		return nil
	}))
	if len(literals["options.go"]) == 0 {
		t.Fatal("the library's source was not found")
	}
	return literals
}

func TestTheLibraryNamesNoFlag(t *testing.T) {
	// These serve one command each, and have no option in the library.
	allowed := map[string][]string{
		"internal/reporter":   {"--retransmit", "--header", "--src-ip", "--rate"},
		"internal/translator": {"--listen", "--allow", "--intercept", "--intercept-iface"},
		"internal/check":      {"--without", "--mtu"},
		"internal/expect": {"--slots", "--size", "--qps", "--list", "--lists", "--head", "--count", "--hash",
			"--entry-size"},
		"internal/perftest":   {"--write"},   // an option of perftest itself
		"internal/cm/profile": {"--profile"}, // the file that dump writes
	}
	wholeCommand := regexp.MustCompile("`(rocegen|ip|ethtool) [^`]*`")
	flagName := regexp.MustCompile(`--[a-z][a-z-]*`)
	for file, literals := range libraryStrings(t) {
		for _, literal := range literals {
			for _, flag := range flagName.FindAllString(wholeCommand.ReplaceAllString(literal, ""), -1) {
				if !slices.Contains(allowed[path.Dir(file)], flag) {
					t.Errorf("%s names %s: %s", file, flag, literal)
				}
			}
		}
	}
}

func TestEveryOptionInAMessageHasAFlag(t *testing.T) {
	// These speak of the Options of datapath's exported openers, which no command calls.
	openers := regexp.MustCompile(`^datapath/|^internal/link/backend/exported\.go$`)
	// No command has a Network, and query takes the primitive as an argument that it checks itself.
	withoutFlag := []string{"Link.Network", "StoreOptions.Primitive"}
	for file, literals := range libraryStrings(t) {
		if openers.MatchString(file) {
			continue
		}
		for _, option := range optionName.FindAllString(strings.Join(literals, " "), -1) {
			if flagOf[option] == "" && !slices.Contains(withoutFlag, option) {
				t.Errorf("%s names %s, which flagOf lacks", file, option)
			}
		}
	}
}

func TestFlagOfJoinsRealFieldsToRealFlags(t *testing.T) {
	owners := map[string]struct {
		options reflect.Type
		command string
	}{
		"Link":             {reflect.TypeFor[rocegen.Link](), "send"},
		"Options":          {reflect.TypeFor[rocegen.Options](), "send"},
		"Load":             {reflect.TypeFor[rocegen.Load](), "send"},
		"CollectorOptions": {reflect.TypeFor[rocegen.CollectorOptions](), "collect"},
		"Search":           {reflect.TypeFor[bench.Search](), "bench"},
		"Gate":             {reflect.TypeFor[bench.Gate](), "bench"},
		"StoreOptions":     {reflect.TypeFor[rocegen.StoreOptions](), "query"},
	}
	root := newRoot()
	for option, flag := range flagOf {
		kind, field, _ := strings.Cut(option, ".")
		owner, ok := owners[kind]
		if !ok {
			t.Fatalf("%s is of no known type", option)
		}
		if _, ok := owner.options.FieldByName(field); !ok {
			t.Errorf("there is no field %s", option)
		}
		command, _, err := root.Find([]string{owner.command})
		labtest.Check(t, err)
		hasFlag := func(c *cobra.Command) bool { return c.Flag(strings.TrimPrefix(flag, "--")) != nil }
		if !hasFlag(command) && !slices.ContainsFunc(command.Commands(), hasFlag) {
			t.Errorf("%s becomes %s, which %s does not have", option, flag, owner.command)
		}
	}
}

func TestAMessageInFlagTerms(t *testing.T) {
	got := inFlagTerms("lower Link.MTU.\nCollectorOptions.Slots, Options.Size or Link.Network")
	if want := "lower --mtu.; --slots, --size or Link.Network"; got != want {
		t.Errorf("%q, want %q", got, want)
	}
}
