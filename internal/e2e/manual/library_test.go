package manual

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
)

// Every Go block is compiled. The library page's program is also run, by TestGoInstallAndImportThroughGit.
func TestGoExamples(t *testing.T) {
	if testing.Short() {
		t.Skip("it links a program for each example")
	}
	var programs int
	for path, text := range pages(t) {
		for i, block := range labtest.Blocks(text, "go") {
			programs++
			t.Run(fmt.Sprint(filepath.Base(path), "-", i+1), func(t *testing.T) { labtest.Compile(t, block) })
		}
	}
	if programs == 0 {
		t.Error("no Go block was found")
	}
}
