// Package released holds this tree to two promises: what follows the released manual
// keeps working unless the changelog gives an upgrade step, and stored data always opens.
package released

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/lab"
)

func TestMain(m *testing.M) { labtest.Main(m) }

// release is the released commit. .ci/released names it too.
const release = "ab2eba8"

// git returns what a git command prints.
func git(t *testing.T, args ...string) string {
	t.Helper()
	labtest.NeedProgram(t, "git")
	if exec.Command("git", "-C", labtest.Root(), "cat-file", "-e", release).Run() != nil {
		labtest.Lacking(t, "the repository's history")
	}
	cmd := exec.Command("git", args...)
	cmd.Dir = labtest.Root()
	return labtest.Launch(t, nil, cmd).Wait().OK().Stdout
}

// program is the path of a rocegen.
type program string

func present(t *testing.T) program { return program(labtest.Binary(t)) }

func released(t *testing.T) program {
	t.Helper()
	if testing.Short() {
		t.Skip("building the released binary may take minutes")
	}
	git(t, "rev-parse", release)
	// Not through labtest, whose limit on a process is too short for a build on a busy machine.
	var messages strings.Builder
	build := exec.Command("sh", filepath.Join(labtest.Root(), ".ci", "released"))
	build.Stderr = &messages
	path, err := build.Output()
	if err != nil {
		t.Fatalf("building the released binary: %v\n%s", err, &messages)
	}
	return program(strings.TrimSpace(string(path)))
}

// start runs a command line in a directory. With no namespace it must be one that sends nothing.
func (p program) start(t *testing.T, n *lab.Namespace, dir, line string) *labtest.Process {
	t.Helper()
	cmd := exec.Command(string(p), strings.Fields(line)...)
	cmd.Dir = dir
	return labtest.Launch(t, n, cmd)
}

func (p program) run(t *testing.T, n *lab.Namespace, dir, line string) *labtest.Result {
	t.Helper()
	return p.start(t, n, dir, line).Wait()
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	labtest.Check(t, err)
	return string(content)
}
