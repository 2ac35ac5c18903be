package expect

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/workload/input"
)

func TestRecordsAreThoseThatARunLeaves(t *testing.T) {
	const fields = "t:le64=now,seq:le32=seq,key:be32=key,r:le16=random(1..9),sum:le32=crc32"
	rows := filepath.Join(t.TempDir(), "rows.csv")
	labtest.Check(t, os.WriteFile(rows, []byte("src,x,octets\n192.0.2.1,a,258\n2001:db8::1,b,0x10\n"), 0o600))
	generated := rocegen.Load{Count: 1000, Keys: rocegen.Uniform, Seed: 5}
	for name, c := range map[string]struct {
		o     rocegen.Options
		load  rocegen.Load
		holds string
	}{
		"rings": {rocegen.Options{
			Record: fields, Ring: "offset=16,slots=37,tail=be32@0,head=be32@8,every=1Ki", QueuePairs: 2, Batch: 5,
		}, generated, ""},
		"table": {rocegen.Options{Record: fields, Table: "offset=3,slots=50,stride=30", QueuePairs: 3}, generated, ""},
		"columns": {
			rocegen.Options{Record: "bytes:le16=column(octets),src:bytes16=column", Ring: "slots=4"},
			rocegen.Load{Input: rows},
			"\x02\x01" + strings.Repeat("\x00", 10) + "\xff\xff\xc0\x00\x02\x01\x10\x00\x20\x01\x0d\xb8",
		},
	} {
		t.Run(name, func(t *testing.T) {
			o := c.o
			o.Primitive, o.Link.Network, o.Link.Log = rocegen.Record, new(rocegen.Network), func(string) {}
			collector, err := rocegen.StartCollector(t.Context(), rocegen.CollectorOptions{
				Link: o.Link, Slots: 16, Record: o.Record, Ring: o.Ring, Table: o.Table,
			})
			labtest.Check(t, err)
			defer collector.Close()
			_, err = rocegen.Send(t.Context(), collector.Address().String(), o, c.load)
			labtest.Check(t, err)
			memory := collector.Memory(7471)
			compare := func() error {
				load, err := input.Prepare(t.Context(), &o, c.load, input.OneReporter)
				labtest.Check(t, err)
				run, err := Prepare(t.Context(), o, load, Options{Found: memory})
				labtest.Check(t, err)
				store, err := run.Play(t.Context(), nil)
				labtest.Check(t, err)
				_, err = run.Summarize(t.Context(), store)
				return err
			}
			if err := compare(); err != nil || !strings.HasPrefix(string(memory), c.holds) {
				t.Fatalf("%v: %x", err, memory[:64])
			}
			memory[map[string]int{"rings": 1024 + 3, "table": 3 + 8, "columns": 20}[name]]++
			want := map[string]string{"rings": "the tail", "table": "slot 0 (field seq)",
				"columns": "slot 1 (field src)"}
			if err := compare(); !errors.Is(err, ErrDifferent) || !strings.Contains(err.Error(), want[name]) {
				t.Error(err)
			}
		})
	}
}
