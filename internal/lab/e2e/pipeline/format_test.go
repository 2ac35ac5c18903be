package pipeline

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/lab"
	"github.com/rocegen/rocegen/internal/lab/labtest"
	"github.com/rocegen/rocegen/internal/sender"
)

func copyOf(t *testing.T, folder string) string {
	t.Helper()
	dir := t.TempDir()
	labtest.Check(t, os.CopyFS(dir, os.DirFS("../../../../testdata/format-1/"+folder)))
	return dir
}

func TestStoresOfVersion1(t *testing.T) {
	r := &rig{t: t, dir: copyOf(t, "stores")}
	for query, want := range map[string]string{
		"keywrite 3 4":     "3,true,3 4,false,",
		"keyincrement 0 1": "0,true,3 1,true,3",
		"postcard 0 1":     "0,true,1,2,3,4,5 1,true,6,7,,,",
		"append":           "0,4 0,5 0,6 0,7 0,8 0,9 0,10 0,11 0,12 0,13 0,14 0,15 0,16 0,17 0,18 0,19",
	} {
		if got := strings.Fields(r.query("--csv", query))[1:]; !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("%s: %s", query, got)
		}
	}
	r.Pair = labtest.Pair(t, lab.Wire{})
	r.collect()
	r.run(send, "--primitive append -n 1").Delivered(1)
	if got := r.query("--csv append"); !strings.HasSuffix(got, "0,19\n0,1\n") {
		t.Errorf("a collector did not go on with the list:\n%s", got)
	}
}

func TestConnectionOfVersion1(t *testing.T) {
	dir := copyOf(t, "connection")
	c, err := sender.OpenFolder(dir)
	labtest.Check(t, err)
	defer c.Close()
	got := fmt.Sprintln(c.Collector, c.Port, c.SrcIP, c.DstMAC, c.PathMTU, c.LocalQPN, c.Store)
	if got != "192.0.2.2 1338 192.0.2.1 02:00:00:00:00:02 1024 1338 &{append independent 4 0 0 0 false}\n" {
		t.Error(got)
	}
	for name, value := range map[string]uint64{
		"qpnum": uint64(c.QPN), "psn": uint64(c.PSN), "memaddr": c.Addr, "memlen": c.Len, "rkey": uint64(c.RKey),
	} {
		if text, err := os.ReadFile(filepath.Join(dir, "tmp_"+name)); string(text) != fmt.Sprint(value) {
			t.Errorf("tmp_%s holds %q (%v), and connection.json %d", name, text, err, value)
		}
	}
}
