package pipeline

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
)

func contents(t *testing.T, path string) string {
	t.Helper()
	b, err := os.ReadFile(path)
	labtest.Check(t, err)
	return string(b)
}

func TestARunThatFailsEarlyLeavesEarlierRecordings(t *testing.T) {
	t.Parallel()
	r := newRig(t, "--slots 16")
	earlier := strings.Repeat("earlier ", 1<<14)
	pcap, trace := file(t, "run.pcap", earlier), file(t, "run.trace", earlier)
	flags := "-n 1 --pcap " + pcap + " --trace " + trace
	r.run("send 192.0.2.77 --timeout 100ms", flags).Fails(1, "keeps its earlier recording")
	if contents(t, pcap) != earlier || contents(t, trace) != earlier {
		t.Fatal("a run that failed at ARP changed a recording")
	}
	r.run(send, flags).Delivered(2)
	if strings.Contains(contents(t, pcap)+contents(t, trace), "earlier") ||
		!strings.Contains(contents(t, trace), "setup") ||
		!strings.Contains(labtest.Run(t, nil, "dump", pcap).OK().Stdout, "WRITE") {
		t.Error("a run with frames did not replace the recordings")
	}
	labtest.Run(t, nil, "send --backend null --steps 0:1ms --pcap", pcap).OK()
	if length := len(contents(t, pcap)); length != 24 {
		t.Errorf("a run that succeeded with no frame left %d bytes", length)
	}
}

func TestAFailedExpectLeavesAnEarlierList(t *testing.T) {
	t.Parallel()
	list := file(t, "reports.csv", "earlier")
	expect := exec.Command(labtest.Binary(t), "expect", "--input", "-", "--csv", list)
	expect.Stdin = strings.NewReader("1,2\n3,four\n")
	labtest.Launch(t, nil, expect).Wait().Fails(2, "line 2")
	if got := contents(t, list); got != "earlier" {
		t.Error(got)
	}
}

func TestFilesFollowTheUmask(t *testing.T) {
	labtest.Binary(t)
	defer syscall.Umask(syscall.Umask(0o077))
	r := newRig(t, "--slots 16")
	r.run("connect 192.0.2.2 --dir", r.dir+"/saved", "--pcap", r.dir+"/connect.pcap").OK()
	files, _ := filepath.Glob(r.dir + "/*.*")
	saved, _ := filepath.Glob(r.dir + "/saved/*")
	for _, path := range append(files, saved...) {
		if info, _ := os.Stat(path); info.Mode() != 0o600 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
	}
	if len(files) != 8 || len(saved) != 6 {
		t.Error(files, saved)
	}
}
