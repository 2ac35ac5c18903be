package own

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
)

func manualPage(t *testing.T, name string) string {
	text, err := os.ReadFile(filepath.Join(labtest.Root(), "docs", name))
	labtest.Check(t, err)
	return string(text)
}

// block returns the first bash block below a heading of the manual.
func block(t *testing.T, page, heading string) string {
	found := regexp.MustCompile("(?s)# " + heading + "\n.*?```bash\n(.*?)```").FindStringSubmatch(manualPage(t, page))
	if found == nil {
		t.Fatalf("%s has no commands below %s", page, heading)
	}
	return found[1]
}

// The recipe runs as it is printed, but that the tests' packages and this tree stand in for what it installs.
func TestTheCIRecipe(t *testing.T) {
	t.Parallel()
	labtest.NeedProgram(t, "cc")
	recipe := block(t, "testing.md", "In CI")
	if lines := strings.Count(recipe, "\n"); lines > 12 {
		t.Errorf("the recipe has %d lines", lines)
	}
	dir := t.TempDir()
	cmd := labIn(t, dir)
	cmd.Path = "/bin/sh"
	cmd.Args = []string{"sh", "-ec", strings.NewReplacer(
		"apt-get ", ": ", "/usr/share/rocegen", filepath.Join(labtest.Root(), "docs", "examples")).Replace(recipe)}
	expectRecipeWorked(t, labtest.Launch(t, nil, cmd).Wait(), dir)
	expectNoLeftovers(t, dir)
}

// expectPrinted expects success, and some texts in either output.
func expectPrinted(t *testing.T, r *labtest.Result, texts ...string) {
	t.Helper()
	for _, want := range texts {
		if !strings.Contains(r.OK().Stdout+r.Stderr, want) {
			t.Errorf("no %q in\n%s%s", want, r.Stdout, r.Stderr)
		}
	}
}

func expectRecipeWorked(t *testing.T, r *labtest.Result, dir string) {
	t.Helper()
	expectPrinted(t, r, "20,000 acknowledged", "yes: the memory holds", " passed, 0 failed")
	if junit, _ := os.ReadFile(filepath.Join(dir, "check.xml")); !strings.Contains(string(junit), `failures="0"`) {
		t.Errorf("check.xml is %q", junit)
	}
}

func TestTheTutorialOnRecords(t *testing.T) {
	t.Parallel()
	labtest.NeedProgram(t, "cc")
	dir := t.TempDir()
	cmd := labIn(t, dir)
	cmd.Path = "/bin/sh"
	// The gate needs a quiet machine, which a test does not have.
	cmd.Args = []string{"sh", "-ec", strings.NewReplacer(
		"/usr/share/rocegen", filepath.Join(labtest.Root(), "docs", "examples"), " --min-rate 100/s", "",
	).Replace(block(t, "records.md", "From a struct to a CI job"))}
	expectRecordsWorked(t, labtest.Launch(t, nil, cmd).Wait())
}

func expectRecordsWorked(t *testing.T, r *labtest.Result) {
	t.Helper()
	expectPrinted(t, r, "2,000 by the ring's head", "verified   yes", "by the head of its ring", "bad=0 overrun=0")
}
