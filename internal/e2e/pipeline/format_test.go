package pipeline

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/connect"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/lab"
)

func copyOf(t *testing.T, directory string) string {
	t.Helper()
	dir := t.TempDir()
	labtest.Check(t, os.CopyFS(dir, os.DirFS("../../../testdata/"+directory)))
	return dir
}

func TestStoresOfVersion1(t *testing.T) {
	t.Parallel()
	r := &rig{t: t, dir: copyOf(t, "released/831605b/stores")}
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

func TestStoresOfVersion2(t *testing.T) {
	t.Parallel()
	r := &rig{t: t, dir: copyOf(t, "released/ab2eba8/stores")}
	words := func(n, count int) string { return "0x" + strings.Repeat(fmt.Sprintf("%08x", n), count) }
	var list []string
	for n := 4; n <= 19; n++ {
		list = append(list, "0,"+words(n, 3))
	}
	holds := func() {
		t.Helper()
		for query, want := range map[string]string{
			"keywrite 1 2 3 4": fmt.Sprintf("1,true,%s 2,true,%s 3,true,%s 4,false,",
				words(1, 5), words(2, 5), words(3, 5)),
			"keyincrement 0 1": "0,true,3 1,true,3",
			"postcard 0 1":     "0,true,1,2,3,4,5 1,true,6,7,,,",
			"append":           strings.Join(list, " "),
		} {
			if got := strings.Fields(r.query("--csv", query))[1:]; !slices.Equal(got, strings.Fields(want)) {
				t.Errorf("%s: %s", query, got)
			}
		}
	}
	holds()
	labtest.Run(t, nil, "query keyincrement 0 --store", r.dir).OK("recorded no redundancy")
	r.Pair = labtest.Pair(t, lab.Wire{})
	r.collect()
	r.run(send, "--primitive append -n 1").Delivered(1)
	list = append(list[1:], "0,"+words(1, 3))
	holds()
	r.run(send, "--primitive keyincrement --redundancy 1 --input", file(t, "in.csv", "7,450\n")).Delivered(1)
	if a := r.answers("keyincrement 7"); a[0].Value < 450 {
		t.Errorf("a sum with one copy: %+v", a)
	}
}

func TestConnectionOfVersion1(t *testing.T) {
	t.Parallel()
	dir := copyOf(t, "released/831605b/connection")
	c, err := connect.OpenDirectory(dir)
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
