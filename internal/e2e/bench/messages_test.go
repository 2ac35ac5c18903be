package bench

import (
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/lab"
)

func TestAFullStandardErrorStopsNoTrafficAndSIGHUPGivesASummary(t *testing.T) {
	pair := labtest.Pair(t, lab.Wire{})
	// Under nohup a child inherits that SIGHUP is ignored, unless this process handles it.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	collector := labtest.Collect(t, pair.Collector)
	signal.Reset(syscall.SIGHUP)
	reader, writer, err := os.Pipe()
	labtest.Check(t, err)
	defer reader.Close()
	defer writer.Close()
	size, err := unix.FcntlInt(writer.Fd(), unix.F_GETPIPE_SZ, 0)
	labtest.Check(t, err)
	_, err = writer.Write(make([]byte, size))
	labtest.Check(t, err)
	send := exec.Command(labtest.Binary(t), strings.Fields("send 192.0.2.2 -v --primitive write --count 100")...)
	send.Stderr = writer
	labtest.Launch(t, pair.Sender, send).Wait().OK()
	collector.Signal(syscall.SIGHUP)
	if s := collector.Wait().OK().Summary(); s.Executed != 100 {
		t.Errorf("%+v", s)
	}
}

func TestAFailureHasItsKind(t *testing.T) {
	pair := labtest.Pair(t, lab.Wire{})
	labtest.Collect(t, pair.Collector)
	for _, command := range []string{"send", "bench"} {
		failed := labtest.Run(t, pair.Sender, command, "192.0.2.2 --json --port 999").Fails(1)
		got := labtest.Decode[struct {
			Kind string `json:"error_kind"`
		}](failed)
		if got.Kind != "rejected" {
			t.Error(failed.Stdout)
		}
	}
}

func TestAFilesNameCannotSteerTheTerminal(t *testing.T) {
	for _, command := range []string{"dump ", "bench merge ", "send --"} {
		if got := labtest.Run(t, nil, command+"no\x1b[2J").Fails(2, `no\x1b[2J`); strings.Contains(got.Stderr, "\x1b") {
			t.Errorf("%q", got.Stderr)
		}
	}
}
