package own

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
)

var freshRoot = flag.Bool("fresh-root", false, "install the package on a new Debian system, which takes mmdebstrap")

// block returns the first bash block below a heading of the manual.
func block(t *testing.T, page, heading string) string {
	text, err := os.ReadFile(filepath.Join(labtest.Root(), "docs", page))
	labtest.Check(t, err)
	found := regexp.MustCompile("(?s)# " + heading + "\n.*?```bash\n(.*?)```").FindSubmatch(text)
	if found == nil {
		t.Fatalf("%s has no commands below %s", page, heading)
	}
	return string(found[1])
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

func expectRecipeWorked(t *testing.T, r *labtest.Result, dir string) {
	t.Helper()
	for _, want := range []string{"20,000 acknowledged", "yes: the memory holds", " passed, 0 failed"} {
		if !strings.Contains(r.OK().Stdout, want) {
			t.Errorf("no %q in\n%s", want, r.Stdout)
		}
	}
	if junit, _ := os.ReadFile(filepath.Join(dir, "check.xml")); !strings.Contains(string(junit), `failures="0"`) {
		t.Errorf("check.xml is %q", junit)
	}
}

func TestThePackageOnAFreshDebian(t *testing.T) {
	if !*freshRoot {
		t.Skip("it takes minutes; run it with -fresh-root")
	}
	labtest.NeedProgram(t, "mmdebstrap")
	labtest.Longest = 15 * time.Minute
	root := filepath.Join(t.TempDir(), "root")
	out, err := exec.Command("sh", "-ec", `
		apt-config dump | grep -i '^Acquire::.*proxy' >"$0.conf" || true
		mmdebstrap --variant=minbase --aptopt="$0.conf" "$(. /etc/os-release; echo $VERSION_CODENAME)" "$0" \
			"$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -v security | head -1)"
		mkdir "$0/project"
		ARCHES=amd64 make -s -C "$1" dist DIST="$0/project" VERSION=1.2.3`, root, labtest.Root()).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	inside := func(script string) *labtest.Result {
		enter := `for dir in proc sys dev; do mount --rbind /$dir "$0/$dir"; done
			exec env -i HOME=/root PATH=/usr/sbin:/usr/bin DEBIAN_FRONTEND=noninteractive chroot "$0" sh -ec "$1"`
		cmd := exec.Command("unshare", "-m", "sh", "-ec", enter, root, "cd /project\n"+script)
		r := labtest.Launch(t, nil, cmd).Wait()
		t.Logf("%v for: %s", r.Took, script)
		return r
	}
	inside("dpkg -i rocegen_1.2.3_amd64.deb; rocegen lab --guest true true").
		Fails(1, "apt-get install --no-install-recommends qemu-system-x86 busybox-static iproute2")
	expectRecipeWorked(t, inside(block(t, "testing.md", "In CI")), filepath.Join(root, "project"))
	inside("rm -r /var/lib/apt/lists/*") // a later run needs nothing from apt
	if r := inside(block(t, "testing.md", "The lab")).OK(); !strings.Contains(r.Stdout, "1,000 acknowledged") {
		t.Errorf("perftest in the lab:\n%s", r.Stdout)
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
		"/usr/share/rocegen", filepath.Join(labtest.Root(), "docs", "examples"), " --min-rate 1k", "",
	).Replace(block(t, "records.md", "From a struct to a CI job"))}
	r := labtest.Launch(t, nil, cmd).Wait().OK()
	t.Log(r.Stdout)
	for _, want := range []string{"2,000 by the ring's head", "verified   yes", "by the head of its ring",
		"bad=0 overrun=0"} {
		if !strings.Contains(r.Stdout+r.Stderr, want) {
			t.Errorf("no %q in\n%s%s", want, r.Stdout, r.Stderr)
		}
	}
}
