package released

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/lab"
)

// eachRelease runs a test on a copy of the files that each release stored.
func eachRelease(t *testing.T, test func(t *testing.T, dir string)) {
	for _, commit := range []string{"831605b", "ab2eba8"} {
		t.Run(commit, func(t *testing.T) {
			dir := t.TempDir()
			labtest.Check(t, os.CopyFS(dir, os.DirFS(filepath.Join(labtest.Root(), "testdata", "released", commit))))
			test(t, dir)
		})
	}
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	labtest.Check(t, json.Unmarshal([]byte(text), &value))
	return value
}

// expectAllOf requires that every value in want is at the same place in got. New fields are welcome.
func expectAllOf(t *testing.T, path string, got, want any) {
	t.Helper()
	switch want := want.(type) {
	case map[string]any:
		members, _ := got.(map[string]any)
		for name := range want {
			expectAllOf(t, path+"."+name, members[name], want[name])
		}
	case []any:
		elements, _ := got.([]any)
		if len(elements) != len(want) {
			t.Fatalf("%s has %d elements, not %d", path, len(elements), len(want))
		}
		for i := range want {
			expectAllOf(t, fmt.Sprintf("%s[%d]", path, i), elements[i], want[i])
		}
	case float64: // rounding differs between processors
		if number, ok := got.(float64); !ok || math.Abs(number-want) > 1e-12*math.Abs(want) {
			t.Errorf("%s is %v, not %v", path, got, want)
		}
	default:
		if got != want {
			t.Errorf("%s is %v, not %v", path, got, want)
		}
	}
}

func TestResultsMeanWhatTheyMeant(t *testing.T) {
	eachRelease(t, func(t *testing.T, dir string) {
		for file, line := range map[string]string{
			"compared.json":      "bench compare --json bench.json bench.json",
			"merged-shards.json": "bench merge --json shard.0.json shard.1.json",
			"merged-ranks.json":  "bench merge --json send-ranks.json",
		} {
			got := present(t).run(t, nil, dir, line).OK().Stdout
			expectAllOf(t, file, decode[any](t, got), decode[any](t, read(t, dir, file)))
		}
	})
}

func TestStoresAnswerWhatTheyAnswered(t *testing.T) {
	eachRelease(t, func(t *testing.T, dir string) {
		var got string
		for _, query := range []string{"keywrite 0 1 2 3 4", "keyincrement 0 1 2", "postcard 0 1 2", "append"} {
			got += present(t).run(t, nil, dir, "query --store stores --csv "+query).OK().Stdout
		}
		if want := read(t, dir, "answers.csv"); got != want {
			t.Errorf("now:\n%s\nthen:\n%s", got, want)
		}
	})
}

func TestProfilesShapeTheRequest(t *testing.T) {
	eachRelease(t, func(t *testing.T, dir string) {
		pair := labtest.Pair(t, lab.Wire{})
		labtest.Collect(t, pair.Collector, "--slots 16")
		present(t).run(t, pair.Sender, dir, send+"-n 1 --profile profile.json --pcap run.pcap").Delivered(2)
		asked := present(t).run(t, nil, dir, "dump run.pcap --profile -").OK().Stdout
		expectAllOf(t, "profile", decode[any](t, asked), decode[any](t, read(t, dir, "profile.json")))
	})
}

// The collector of each connection is long gone, so a fixed queue pair with its numbers stands in.
func TestConnectionsGoOnWhereTheyStopped(t *testing.T) {
	eachRelease(t, func(t *testing.T, dir string) {
		saved := decode[struct {
			QPN, Addr, RKey uint64
			Store           struct{ Size int }
		}](t, read(t, dir, "connection", "connection.json"))
		progress := decode[struct{ PSN uint64 }](t, read(t, dir, "connection", "progress.json"))
		pair := labtest.Pair(t, lab.Wire{})
		labtest.Shell(t, pair.Sender, "ip link set eth1 address 02:00:00:00:00:01")
		labtest.Shell(t, pair.Collector, "ip link set eth1 address 02:00:00:00:00:02")
		labtest.Collect(t, pair.Collector, "--store", filepath.Join(dir, "stores"), fmt.Sprintf(
			"--fixed port=1338,qpn=%d,psn=%d,addr=%d,rkey=%d,peer=192.0.2.1,peer-qpn=1338",
			saved.QPN, progress.PSN, saved.Addr, saved.RKey))
		present(t).run(t, pair.Sender, dir, "send --json --resume connection --primitive append -n 1").Delivered(1)

		entry := func(n int) string {
			if saved.Store.Size == 0 {
				return fmt.Sprintf("0,%d\n", n)
			}
			return "0,0x" + strings.Repeat(fmt.Sprintf("%08x", n), saved.Store.Size/4) + "\n"
		}
		list := present(t).run(t, nil, dir, "query --store stores --csv append").OK().Stdout
		if !strings.HasSuffix(list, entry(19)+entry(1)) {
			t.Errorf("the new entry does not follow the last:\n%s", list)
		}
	})
}
