package pipeline

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

func TestAListResumesAfterARefusalAndAfterLoss(t *testing.T) {
	t.Parallel()
	r := newRig(t, "--slots 256")
	dir := t.TempDir()
	r.run("connect 192.0.2.2 --port 1338 --dir", dir).OK()
	resume := "send --json --resume " + dir
	for range 3 {
		r.run(resume, "-n 10").Fails(2, "has the append store")
	}
	r.run(resume, "--primitive append -n 4").Delivered(1)
	// The loss spends the collector's NAK, so the next run must use up a PSN to find it.
	if s := r.run(resume, "--primitive append -n 40 --transport tofino --inject drop@5").OK().Summary(); s.Lost == 0 {
		t.Errorf("nothing was lost: %+v", s)
	}
	r.run(resume, "--primitive append -n 4").Delivered(1)
	got := r.query("--csv append")
	if !strings.HasSuffix(got, "0,1\n0,2\n0,3\n0,4\n") || !strings.Contains(got, "value\n0,1\n0,2\n0,3\n0,4\n0,1\n") {
		t.Error(got)
	}
	r.run(resume, "--primitive write -n 10").Fails(2, "--overwrite")
	r.run(resume, "--primitive append -n 4").Delivered(1)
	r.run(resume, "--primitive write -n 10 --overwrite").Delivered(10)
	r.run(resume, "--primitive append -n 4").Fails(1, "has moved the list's head")
}

func TestARefusedConnectLeavesNoFileToLoad(t *testing.T) {
	t.Parallel()
	r := newRig(t, "--slots 256")
	dir := t.TempDir()
	for _, wrong := range []string{"--port 99999", "--no-such-flag", "192.0.2.3", "--pcap x --trace x"} {
		r.run("connect 192.0.2.2 --local-qpn", fmt.Sprint(100+len(wrong)), "--dir", dir).OK()
		r.run("connect 192.0.2.2", wrong, "--dir", dir).Fails(2)
		left, _ := filepath.Glob(filepath.Join(dir, "tmp_*"))
		if moved, _ := filepath.Glob(filepath.Join(dir, "previous", "tmp_*")); len(left) != 0 || len(moved) != 5 {
			t.Errorf("%s left %v, and moved %v", wrong, left, moved)
		}
	}
}
