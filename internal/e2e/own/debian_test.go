package own

import (
	"bytes"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
)

var (
	freshRoot    = flag.Bool("fresh-root", false, "install the package on a new Debian system, which takes mmdebstrap")
	dtaCollector = flag.String("dta-collector", "", "with -fresh-root, the `FILE` that is DTA's collector, compiled")
)

// debian is the root directory of a minimal system. Its /project holds rocegen's package.
type debian string

// newDebian unpacks a system, which it bootstraps once and keeps beside the guests.
func newDebian(t *testing.T) debian {
	labtest.NeedProgram(t, "mmdebstrap")
	cache, err := os.UserCacheDir()
	labtest.Check(t, err)
	root := t.TempDir()
	out, err := exec.Command("sh", "-ec", `
		release=$(. /etc/os-release; echo $VERSION_CODENAME)
		kept=$2/rocegen/debian-$release.tar
		if ! [ -e "$kept" ]; then
			mkdir -p "$2/rocegen"
			apt-config dump | grep -i '^Acquire::.*proxy' >"$0.conf" || true
			mmdebstrap --variant=minbase --format=tar --aptopt="$0.conf" $release "$kept.part" \
				"$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -v security | head -1)"
			mv "$kept.part" "$kept"
		fi
		tar -xf "$kept" -C "$0" --exclude './dev/*'
		ARCHES=amd64 make -s -C "$1" dist DIST="$0/project" VERSION=1.2.3`, root, labtest.Root(), cache).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return debian(root)
}

func (d debian) path(name string) string { return filepath.Join(string(d), "project", name) }

// run runs a script in /project. It shares the host's network for apt, so only a lab or demo may send.
func (d debian) run(t *testing.T, script string, args ...string) *labtest.Result {
	t.Helper()
	enter := `for dir in proc sys dev; do mount --rbind /$dir "$0/$dir"; done
		exec env -i HOME=/root PATH=/usr/sbin:/usr/bin DEBIAN_FRONTEND=noninteractive chroot "$0" sh -ec "$@"`
	args = append([]string{"-m", "sh", "-ec", enter, string(d), "cd /project\n" + script}, args...)
	r := labtest.Launch(t, nil, exec.Command("unshare", args...)).Wait()
	t.Logf("%v for: %s\n%s", r.Took, script, r.Stdout)
	return r
}

// readmeCommand returns the first command of the README that has some words.
func readmeCommand(t *testing.T, words string) string {
	found := regexp.MustCompile("rocegen [^`#\n]*?" + words + "[^`#\n]*").FindString(manualPage(t, "../README.md"))
	if found == "" {
		t.Fatalf("the README has no command with %q", words)
	}
	return found
}

// The steps that need only the package come first, before the CI recipe installs QEMU and a compiler.
func TestThePackageOnAFreshDebian(t *testing.T) {
	if !*freshRoot {
		t.Skip("it takes minutes; run it with -fresh-root")
	}
	labtest.Longest = 15 * time.Minute
	d := newDebian(t)
	d.run(t, "apt install ./rocegen_*_amd64.deb; rocegen lab --guest true true").
		Fails(1, "apt-get install --no-install-recommends qemu-system-x86 busybox-static iproute2")

	t.Run("the README", func(t *testing.T) {
		expectPrinted(t, d.run(t, readmeCommand(t, "demo")), "verified   yes")
		expectPrinted(t, d.run(t, "rocegen lab -- "+readmeCommand(t, "send")), "2,000,000 acknowledged")
		expectPrinted(t, d.run(t, "rocegen lab -- "+readmeCommand(t, "bench")), "frames/s without loss")
	})
	t.Run("DTA's parts", func(t *testing.T) {
		script := labtest.Blocks(manualPage(t, "dta.md"), "sh")[0] + "wait"
		expectPrinted(t, d.run(t, `rocegen lab --collect '--store stores' -- sh -ec "$0"`, script), "confirmed")
	})
	t.Run("a paper's figure", func(t *testing.T) {
		d.run(t, block(t, "experiments.md", "Experiments and figures")).OK()
		if figure, _ := os.ReadFile(d.path("keywrite.pdf")); !bytes.HasPrefix(figure, []byte("%PDF")) {
			t.Errorf("keywrite.pdf is %.20q", figure)
		}
		if points := len(experimentIn(t, d.path("keywrite.json")).Sweep); points != 8 {
			t.Errorf("the result has %d points", points)
		}
	})

	expectRecipeWorked(t, d.run(t, block(t, "testing.md", "In CI")), d.path(""))
	d.run(t, "rm -r /var/lib/apt/lists/*").OK() // a later run needs nothing from apt

	t.Run("a guest", func(t *testing.T) {
		expectPrinted(t, d.run(t, block(t, "testing.md", "The lab")), "1,000 acknowledged")
		d.run(t, "echo exec ./collector /dev/shm 1337:65536 >my-collector; chmod +x my-collector").OK()
		expectPrinted(t, d.run(t, readmeCommand(t, "check")), " passed, 0 failed")
	})
	t.Run("your own collector", func(t *testing.T) {
		expectRecordsWorked(t, d.run(t, block(t, "records.md", "From a struct to a CI job")))
	})
	t.Run("DTA's collector", func(t *testing.T) {
		if *dtaCollector == "" {
			t.Skip("it is no part of this project; name it with -dta-collector")
		}
		labtest.Check(t, exec.Command("cp", *dtaCollector, d.path("collector")).Run())
		expectPrinted(t, d.run(t, block(t, "dta.md", "DTA's collector with no RDMA NIC")),
			"200 acknowledged", "yes: the memory holds", "2,000 acknowledged")
	})
}
