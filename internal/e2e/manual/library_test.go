package manual

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/lab"
	"github.com/rocegen/rocegen/internal/lab/guest"
)

// compile builds one Go block of the manual, and returns the program's path.
func compile(t *testing.T, block string) string {
	dir := t.TempDir()
	source := filepath.Join(dir, "main.go")
	program := filepath.Join(dir, "program")
	labtest.Check(t, os.WriteFile(source, []byte(block), 0o600))
	compiler := exec.Command("go", "build", "-o", program, source)
	compiler.Dir = guest.Root()
	if out, err := compiler.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return program
}

// Every Go block is compiled, and those that print something known are run.
func TestGoExamples(t *testing.T) {
	if testing.Short() {
		t.Skip("it links a program for each example")
	}
	outputByCall := map[string]string{
		"rocegen.Zipf":       "100000 reports, 200000 frames acknowledged\n",
		"rocegen.Connect(":   "",
		"rocegen.OpenStore(": "1 true 1\n2 true 2\n3 true 3\n",
		"dissect.CNP(":       "74 bytes\n",
		"memory.Open(":       "192.0.2.1 writes \"hello\"\n",
	}
	pair := labtest.Pair(t, lab.Wire{})
	dir := t.TempDir()
	labtest.Collect(t, pair.Collector, "--store", filepath.Join(dir, "stores"))
	for path, text := range pages(t) {
		for i, block := range blocks(text, "go") {
			t.Run(fmt.Sprint(filepath.Base(path), "-", i+1), func(t *testing.T) {
				program := compile(t, block)
				for call, want := range outputByCall {
					if !strings.Contains(block, call) {
						continue
					}
					delete(outputByCall, call)
					run := exec.Command(program)
					run.Dir = dir
					if got := labtest.Launch(t, pair.Sender, run).Wait().OK().Stdout; got != want {
						t.Errorf("it printed %q, not %q", got, want)
					}
				}
			})
		}
	}
	for call := range outputByCall {
		t.Errorf("no example with %s was run", call)
	}
}
