package labtest

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/rocegen/rocegen/internal/lab"
)

// Blocks returns the fenced blocks of a Markdown page that are in the given language.
func Blocks(page, language string) (all []string) {
	for _, block := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```").FindAllStringSubmatch(page, -1) {
		all = append(all, block[1])
	}
	return all
}

// Examples is what the manual's examples assume: rocegen on the PATH, and a collector
// at 192.0.2.2 that keeps its stores in the directory "stores".
type Examples struct {
	pair *lab.Pair
	dir  string
}

// NewExamples starts the collector, which ends with the test.
func NewExamples(t testing.TB) *Examples {
	t.Helper()
	e := &Examples{Pair(t, lab.Wire{}), t.TempDir()}
	Collect(t, e.pair.Collector, "--store", filepath.Join(e.dir, "stores"))
	return e
}

// Run runs a program on the sender's side. It must succeed.
func (e *Examples) Run(t testing.TB, program string, args ...string) *Result {
	t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Dir = e.dir
	cmd.Env = append(os.Environ(), "PATH="+filepath.Dir(Binary(t))+":"+os.Getenv("PATH"))
	return Launch(t, e.pair.Sender, cmd).Wait().OK()
}

// RunScript runs shell commands, each of which must succeed, also in the background.
func (e *Examples) RunScript(t testing.TB, script string) {
	t.Helper()
	e.Run(t, "bash", "-exc", script+"for job in $(jobs -p); do wait $job; done")
}

// Compile builds the text of a Go program against this tree, and returns the program's path.
func Compile(t testing.TB, text string) string {
	t.Helper()
	dir := t.TempDir()
	source := filepath.Join(dir, "main.go")
	program := filepath.Join(dir, "program")
	Check(t, os.WriteFile(source, []byte(text), 0o600))
	compiler := exec.Command("go", "build", "-ldflags=-s", "-o", program, source)
	compiler.Dir = Root()
	if out, err := compiler.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return program
}
