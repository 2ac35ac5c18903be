package kernel_test

import (
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/kernel"
	"github.com/rocegen/rocegen/internal/lab/labtest"
)

// On another CPU this runs itself, and the tests that hold each kernel equal to
// the portable code, under qemu-user.
func TestTheArm64Kernel(t *testing.T) {
	if runtime.GOARCH == "arm64" {
		if !slices.Contains(kernel.Levels, kernel.CRC32) {
			t.Errorf("the levels are %v, so the CRC kernel goes untested", kernel.Levels)
		}
		return
	}
	labtest.NeedProgram(t, "qemu-aarch64")
	test := exec.Command("go", "test", "-count=1", "-exec", "qemu-aarch64", "-run", "Arm64|Stamp|Fill|Kernel|Vectors|Shares", ".", "../roce/stamp", "../roce/dta", "../bench/workload")
	test.Env = append(os.Environ(), "GOARCH=arm64", "CGO_ENABLED=0")
	if out, err := test.CombinedOutput(); err != nil || strings.Contains(string(out), "no tests to run") {
		t.Errorf("%v\n%s", err, out)
	}
}
