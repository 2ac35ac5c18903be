package nics

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/lab"
	"github.com/rocegen/rocegen/internal/lab/guest"
)

// asService runs its arguments as systemd runs a unit with DynamicUser and AmbientCapabilities.
const asService = `package main

import (
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

func main() {
	runtime.LockOSThread()
	attributes := &syscall.SysProcAttr{
		Credential: &syscall.Credential{Uid: 65534, Gid: 65534}, AmbientCaps: []uintptr{%s},
	}
	pid, err := syscall.ForkExec(os.Args[1], os.Args[1:], &syscall.ProcAttr{Files: []uintptr{0, 1, 2}, Sys: attributes})
	if err != nil {
		panic(err)
	}
	println("pid", pid)
}
`

func TestTheUnitsCapabilitiesLoadTheProgram(t *testing.T) {
	labtest.NeedRoot(t)
	unit, err := os.ReadFile(filepath.Join(labtest.Root(), "packaging", "rocegen-collect.service"))
	labtest.Check(t, err)
	granted := strings.Fields(string(regexp.MustCompile(`AmbientCapabilities=(.*)`).FindSubmatch(unit)[1]))
	launcher := labtest.Compile(t, fmt.Sprintf(asService, "unix."+strings.Join(granted, ", unix.")))
	for zeroCopy, kernel := range map[string]guest.Kernel{"auto": guest.Stable, "require": guest.ZeroCopy} {
		t.Run("zerocopy "+zeroCopy, func(t *testing.T) {
			t.Parallel()
			net := labtest.NewBridged(t, lab.Wire{})
			g := labtest.BootGuest(t, net.Switch, kernel, 3, 1500, labtest.Binary(t), launcher)
			defer g.Close()
			l := igbLab{t, net, g}
			start := func(command, awaited string) string {
				return l.run(fmt.Sprintf("chmod 755 / /bin; program /bin/rocegen %s --zerocopy %s >/tmp/log 2>&1; "+
					"until grep -qE '%s|^rocegen: ' /tmp/log; do usleep 100000; done; cat /tmp/log",
					command, zeroCopy, awaited))
			}
			const stop = "pid=$(sed -n 's/^pid //p' /tmp/log); kill $pid; " +
				"while grep -qs '^State:.[^Z]' /proc/$pid/status; do usleep 100000; done; cat /tmp/log"
			holds(t, start("collect --json --slots 4Ki -i eth0 --backend xdp", "^ready"), "ready on eth0")
			labtest.Run(t, net.Sender, "send 192.0.2.3 --json -n 100", patient).Delivered(200)
			if s := labtest.LastSummary(l, l.run(stop)); s.Backend != "xdp" || s.Executed != 200 {
				t.Errorf("%+v", s)
			}

			// The translator has a socket filter too, and a jumbo link has the program that reads fragments.
			labtest.Collect(t, net.Collector, "--slots 4Ki")
			ready := start("translate 192.0.2.2 --backend xdp --primitives keywrite"+patient, "^ready")
			if t.Log(ready); !strings.Contains(ready, "\nready") || strings.Contains(ready, "load program") {
				t.Error("the translator did not get its programs")
			}
			l.run(stop)
			l.setMTU(9000)
			holds(t, start("doctor -i eth0", "^.... +kernel"), "accepts the XDP program")
		})
	}
}
