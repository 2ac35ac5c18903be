package softroce

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/e2e/model"
	"github.com/rocegen/rocegen/internal/lab"
)

// Sums have no order, so the store is the same however the reports are partitioned.
// What it should hold comes from one queue pair, with no partitioner and no wire.
func TestPartitionedKeysAddUp(t *testing.T) {
	const slots, reports = 1024, 3000
	input := filepath.Join(t.TempDir(), "reports.csv")
	var rows []byte
	for i := range 700 {
		rows = fmt.Appendf(rows, "%d,%d\n", rand.New(rand.NewPCG(1, uint64(i))).Uint32(), i+1)
	}
	labtest.Check(t, os.WriteFile(input, rows, 0o666))
	peer := labtest.SoftRoCE(t)
	for flags, load := range map[string]rocegen.Load{
		"--keys uniform --seed 7":            {Keys: rocegen.Uniform, Seed: 7},
		"--keys zipf --keyspace 1M --seed 7": {Keys: rocegen.Zipf, Keyspace: 1e6, Seed: 7},
		"--loop --input " + input:            {Input: input, Loop: true},
	} {
		load.Count = reports
		want := sums(t, slots, load)
		run := fmt.Sprint("--primitive keyincrement -n ", reports, " ", flags)
		peer.Collect(fmt.Sprint("1335:", len(want)))
		verified(t, labtest.Run(t, peer.Sender, send, run, "-q 8 --verify").Delivered(2*reports))
		peer.Expect(1335, want)

		peer.Collect(fmt.Sprint("1335:", len(want)))
		for shard := range 2 {
			labtest.Run(t, peer.Sender, send, run, fmt.Sprintf("--shard %d/2", shard)).OK()
		}
		peer.Expect(1335, want)
	}
}

func sums(t *testing.T, slots uint64, load rocegen.Load) []byte {
	t.Helper()
	link := rocegen.Link{Network: new(rocegen.Network), Timeout: time.Minute}
	at := link
	at.Address = lab.CollectorIPv4
	collector, err := rocegen.StartCollector(t.Context(), rocegen.CollectorOptions{
		Link: at, Slots: slots, Hash: rocegen.HashDTA,
	})
	labtest.Check(t, err)
	_, err = rocegen.Send(t.Context(), at.Address.String(),
		rocegen.Options{Link: link, Primitive: rocegen.KeyIncrement}, load)
	memory := collector.Memory(1335)
	labtest.Check(t, errors.Join(err, collector.Close()))
	return memory
}

func TestAProgramsOwnWritesArrive(t *testing.T) {
	const length = 1 << 18
	peer := labtest.SoftRoCE(t)
	peer.Collect(fmt.Sprint("1337:", length))
	var sender *rocegen.Sender
	labtest.Check(t, peer.Sender.Do(func() (err error) {
		sender, err = rocegen.Dial(t.Context(), lab.CollectorIPv4.String(), rocegen.Options{
			Primitive: rocegen.Plain, Link: rocegen.Link{Timeout: time.Minute},
		})
		return err
	}))
	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	want := make([]byte, length)
	for _, size := range []int{1, 8, 13, 64, 257, 1024, 1025, 5000, 8} {
		for range 200 { // a run of one size is built as a batch
			offset := random.IntN(length - size)
			data := want[offset : offset+size]
			_, _ = source.Read(data)
			labtest.Check(t, sender.Write(t.Context(), uint64(offset), data))
		}
	}
	labtest.Check(t, sender.Close())
	peer.Expect(1337, want)
}

// A small keyspace has the partitioner sort sequential keys too, and those share no slot.
func TestWideReportsAndWholePathsOnManyQueuePairs(t *testing.T) {
	const slots, keys = 1 << 12, 1000
	peer := labtest.SoftRoCE(t)
	for flags, want := range map[string][]byte{
		"-n 1000 --redundancy 1 --size 12": model.KeyWrite("dta", slots, 12, 1, keys),
		"-n 1000 --redundancy 1 --size 20": model.KeyWrite("dta", slots, 20, 1, keys),
		"-n 1000 --redundancy 1 --size 40": model.KeyWrite("dta", slots, 40, 1, keys),
		"-n 1000 --redundancy 1 --size 60": model.KeyWrite("dta", slots, 60, 1, keys),
		"-n 5000 --primitive postcard":     model.Postcard(slots, 5*keys),
	} {
		peer.Collect(fmt.Sprint("2000:", len(want)))
		verified(t, labtest.Run(t, peer.Sender, send, flags, "-p 2000 -q 8 --keyspace 1000 --verify").Delivered(keys))
		peer.Expect(2000, want)
	}
}
