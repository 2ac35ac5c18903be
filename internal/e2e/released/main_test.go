// Package released holds this tree to the promises of the released commit: its
// commands, flags, JSON fields, metrics, exit statuses, files and frames.
package released

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/lab"
	"github.com/rocegen/rocegen/internal/lab/guest"
)

func TestMain(m *testing.M) { labtest.Main(m) }

var record = flag.Bool("record", false, "write the listings anew, from the released binary and never from this tree")

// program is the path of a rocegen.
type program string

func present(t *testing.T) program { return program(labtest.Binary(t)) }

func released(t *testing.T) program {
	t.Helper()
	if testing.Short() {
		t.Skip("building the released binary may take minutes")
	}
	labtest.NeedProgram(t, "git")
	if exec.Command("git", "-C", guest.Root(), "rev-parse", "HEAD").Run() != nil {
		labtest.Lacking(t, "the repository's history")
	}
	// Not through labtest, whose limit on a process is too short for a build on a busy machine.
	var messages strings.Builder
	build := exec.Command("sh", filepath.Join(guest.Root(), ".ci", "released"))
	build.Stderr = &messages
	path, err := build.Output()
	if err != nil {
		t.Fatalf("building the released binary: %v\n%s", err, &messages)
	}
	return program(strings.TrimSpace(string(path)))
}

// start runs a command line in a directory. As in a shell, the line may begin with
// variables. With no namespace it must be one that sends nothing.
func (p program) start(t *testing.T, n *lab.Namespace, dir, line string) *labtest.Process {
	t.Helper()
	words := strings.Fields(line)
	environment := os.Environ()
	for len(words) > 0 && strings.HasPrefix(words[0], "ROCEGEN_") {
		environment = append(environment, words[0])
		words = words[1:]
	}
	cmd := exec.Command(string(p), words...)
	cmd.Dir = dir
	cmd.Env = environment
	return labtest.Launch(t, n, cmd)
}

func (p program) run(t *testing.T, n *lab.Namespace, dir, line string) *labtest.Result {
	t.Helper()
	return p.start(t, n, dir, line).Wait()
}

// fixtures returns a directory with copies of the released files and the captures.
func fixtures(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	for _, from := range []string{"released/files", "format-1", "captures"} {
		source := os.DirFS(filepath.Join(guest.Root(), "testdata", from))
		labtest.Check(t, os.CopyFS(filepath.Join(dir, filepath.Base(from)), source))
	}
	return dir
}

// holdTo requires that every fact of a listing in testdata/released is among
// those that observe finds in this tree's binary. New facts are welcome.
func holdTo(t *testing.T, listing string, observe func(*testing.T, program) []string) {
	path := filepath.Join(guest.Root(), "testdata", "released", listing)
	if *record {
		facts := slices.Compact(slices.Sorted(slices.Values(observe(t, released(t)))))
		labtest.Check(t, os.WriteFile(path, []byte(strings.Join(facts, "\n")+"\n"), 0o644))
		return
	}
	text, err := os.ReadFile(path)
	labtest.Check(t, err)
	facts := observe(t, present(t))
	for promise := range strings.SplitSeq(strings.TrimSpace(string(text)), "\n") {
		if !slices.Contains(facts, promise) {
			t.Errorf("no longer true: %s", promise)
		}
	}
}

// about puts a subject before each fact.
func about(subject string, facts ...string) (lines []string) {
	for _, fact := range facts {
		lines = append(lines, subject+" => "+fact)
	}
	return lines
}
