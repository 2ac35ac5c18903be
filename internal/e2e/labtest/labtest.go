// Package labtest owns what tests share to run the real binary on real kernel
// networks: namespaces that end with the test, processes, and the Soft-RoCE peer.
//
// A package that uses Binary or SoftRoCE calls [Main] from its TestMain.
package labtest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rocegen/rocegen/internal/lab"
)

var atExit []func()

// Main runs the tests, and then removes what they shared.
func Main(m *testing.M) {
	m.Run()
	for _, f := range slices.Backward(atExit) {
		f()
	}
}

// Root returns the top directory of the source tree.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..")
}

// Lacking skips a test that this machine cannot run. In CI, where every test
// must run, it fails it.
func Lacking(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("this test needs %s", what)
	}
	t.Skipf("this test needs %s; see `make test` in CONTRIBUTING.md", what)
}

// NeedRoot is Lacking unless the test may make namespaces.
func NeedRoot(t testing.TB) {
	t.Helper()
	if !lab.Privileged() {
		Lacking(t, "root")
	}
}

// NeedProgram is Lacking unless the program is on the PATH.
func NeedProgram(t testing.TB, name string) {
	t.Helper()
	if _, err := exec.LookPath(name); err != nil {
		Lacking(t, name)
	}
}

// Check ends the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits for a condition, for at most 30 seconds.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	giveUp := time.Now().Add(30 * time.Second)
	for !holds() {
		if time.Now().After(giveUp) {
			t.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// raceDetector has the binary built with the race detector, as `make race` asks.
var raceDetector = os.Getenv("LABTEST_RACE") != ""

// NeedPlainBinary skips a test under `make race` that boots a guest, or depends on the
// binary's speed or memory.
func NeedPlainBinary(t testing.TB) {
	t.Helper()
	if raceDetector {
		t.Skip("this test does not run under the race detector")
	}
}

var binary = sync.OnceValues(func() (string, error) {
	dir, err := os.MkdirTemp("", "rocegen-test-")
	if err != nil {
		return "", err
	}
	atExit = append(atExit, func() { _ = os.RemoveAll(dir) })
	if err := os.Chmod(dir, 0o755); err != nil { // some tests run it as another user
		return "", err
	}
	race, cgo := "-race=false", "CGO_ENABLED=0"
	if raceDetector {
		race, cgo = "-race", "CGO_ENABLED=1"
	}
	build := exec.Command("go", "build", race, "-ldflags=-s", "-o", dir, "./cmd/rocegen")
	build.Dir = Root()
	build.Env = append(os.Environ(), cgo)
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, out)
	}
	return filepath.Join(dir, "rocegen"), nil
})

// Binary returns the path of a rocegen built from this tree. It is static, except under `make race`.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := binary()
	Check(t, err)
	return path
}

// Namespace returns a namespace that ends with the test.
func Namespace(t testing.TB) *lab.Namespace {
	t.Helper()
	NeedRoot(t)
	n, err := lab.NewNamespace()
	Check(t, err)
	t.Cleanup(n.Close)
	return n
}

// Pair returns a pair of namespaces that ends with the test.
func Pair(t testing.TB, w lab.Wire) *lab.Pair {
	t.Helper()
	NeedRoot(t)
	p, err := lab.NewPair(w)
	Check(t, err)
	t.Cleanup(p.Close)
	return p
}

// Bridged is a Pair whose wire runs through the bridge br0 in a third namespace.
// AF_XDP frames pass no hook at either end, so rules for loss and rate go there.
type Bridged struct {
	lab.Pair
	Switch *lab.Namespace
}

// NewBridged returns a Bridged that ends with the test. The bridge's ports are
// named host1 and host2.
func NewBridged(t testing.TB, w lab.Wire) *Bridged {
	t.Helper()
	b := &Bridged{Switch: Namespace(t)}
	Shell(t, b.Switch, makeBridge)
	b.Sender = Plug(t, b.Switch, 1, w)
	b.Collector = Plug(t, b.Switch, 2, w)
	return b
}

// With snooping, a new bridge drops neighbour solicitations for a while.
const makeBridge = "ip link add br0 type bridge mcast_snooping 0 && ip link set br0 up"

// Plug returns a new namespace with the addresses lab.Host(host) on its
// lab.Interface, which leads to the port hostN of a switch's br0.
func Plug(t testing.TB, sw *lab.Namespace, host uint8, w lab.Wire) *lab.Namespace {
	t.Helper()
	n := Namespace(t)
	port := fmt.Sprint("host", host)
	Check(t, lab.Join(n, lab.Interface, sw, port, w))
	Check(t, n.Up(lab.Interface, lab.Host(host)...))
	Shell(t, sw, "ip link set "+port+" master br0")
	t.Cleanup(func() {
		if link, err := sw.Netlink.LinkByName(port); err == nil {
			_ = sw.Netlink.LinkDel(link) // the name is free at once this way
		}
	})
	awaitForwarding(t, sw, port)
	return n
}

func awaitForwarding(t testing.TB, sw *lab.Namespace, port string) {
	t.Helper()
	Eventually(t, port+" forwards", func() bool {
		return strings.Contains(Shell(t, sw, "ip -d link show "+port), "state forwarding")
	})
}

// Rule makes a switch apply nftables rules to the frames that it forwards, in
// place of any earlier ones, until the test ends.
func Rule(t testing.TB, sw *lab.Namespace, rules ...string) {
	t.Helper()
	NeedProgram(t, "nft")
	Shell(t, sw, "nft flush ruleset; nft -f - <<'END'\ntable bridge lab {\nchain forward {\n"+
		"type filter hook forward priority 0;\n"+strings.Join(rules, "\n")+"\n}\n}\nEND")
	t.Cleanup(func() { Shell(t, sw, "nft flush ruleset") })
}
