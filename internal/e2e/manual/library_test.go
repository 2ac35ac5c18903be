package manual

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
)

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
	examples := labtest.NewExamples(t)
	for path, text := range pages(t) {
		for i, block := range labtest.Blocks(text, "go") {
			t.Run(fmt.Sprint(filepath.Base(path), "-", i+1), func(t *testing.T) {
				program := labtest.Compile(t, block)
				for call, want := range outputByCall {
					if !strings.Contains(block, call) {
						continue
					}
					delete(outputByCall, call)
					if got := examples.Run(t, program).Stdout; got != want {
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
