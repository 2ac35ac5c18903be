package simd_test

import (
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/simd"
)

// On another CPU this runs itself, and the tests that hold each routine equal to
// the portable code, under qemu-user.
func TestTheArm64Routines(t *testing.T) {
	if runtime.GOARCH == "arm64" {
		if !slices.Contains(simd.Levels, simd.CRC32) {
			t.Errorf("the levels are %v, so the CRC routines go untested", simd.Levels)
		}
		return
	}
	if testing.Short() {
		t.Skip("emulation is slow")
	}
	labtest.NeedProgram(t, "qemu-aarch64")
	test := exec.Command("go", "test", "-count=1", "-exec", "qemu-aarch64", "-run",
		"Arm64|Stamp|Fill|Kernel|Vectors", ".", "../stamp", "../dta")
	test.Env = append(os.Environ(), "GOARCH=arm64", "CGO_ENABLED=0")
	if out, err := test.CombinedOutput(); err != nil || strings.Contains(string(out), "no tests to run") {
		t.Errorf("%v\n%s", err, out)
	}
}
