package rocegen_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
)

// hotValue repeats one word, which names the key and the round.
func hotValue(key, round uint32, size int) []byte {
	return bytes.Repeat(binary.BigEndian.AppendUint32(nil, key<<24|round&0xffffff), size/4)
}

// Eight keys fight for two slots, so nearly every write replaces another key's value.
func TestQueriesBesideAWriterFindOnlyWhatWasWritten(t *testing.T) {
	const keys = 8
	for _, size := range []int{4, 12, 28} {
		dir := t.TempDir()
		link := rocegen.Link{Network: new(rocegen.Network), Timeout: time.Minute}
		at := link
		at.Address = netip.MustParseAddr(collectorAt)
		collector, err := rocegen.StartCollector(t.Context(), rocegen.CollectorOptions{
			Link: at, Slots: 2, Size: size, Dir: dir,
		})
		labtest.Check(t, err)
		var rows []byte
		for i := range uint32(4096) {
			rows = fmt.Appendf(rows, "%d,0x%x\n", i%keys, hotValue(i%keys, i, size))
		}
		ctx, stop := context.WithCancel(t.Context())
		var sending sync.WaitGroup
		load := rocegen.Load{Input: file(t, rows), Loop: true, Duration: time.Minute}
		sending.Go(func() { _, _ = rocegen.Send(ctx, collectorAt, rocegen.Options{Link: link, Size: size}, load) })
		store := openStore(t, rocegen.StoreOptions{Dir: dir})
		var last []byte
		changes := 0
		for deadline := time.Now().Add(time.Second); changes < 100 || time.Now().Before(deadline); {
			answers, err := store.Query(0, 1, 2, 3, 4, 5, 6, 7)
			labtest.Check(t, err)
			for _, a := range answers {
				if !a.Found {
					continue
				}
				if !bytes.Equal(a.Data, hotValue(a.Key, binary.BigEndian.Uint32(a.Data), size)) {
					t.Fatalf("key %d has %x", a.Key, a.Data)
				}
				if !bytes.Equal(a.Data, last) {
					changes++
					last = append(last[:0], a.Data...)
				}
			}
			if time.Since(deadline) > time.Minute {
				t.Fatal("nothing is being written")
			}
		}
		stop()
		sending.Wait()
		labtest.Check(t, collector.Close())
	}
}

func TestASlotThatADeadCollectorToreIsEmpty(t *testing.T) {
	const guardsAt, hops = 2048, 5
	dir := t.TempDir()
	collector, link := serve(t, dir)
	send(t, rocegen.Options{Link: link, Primitive: rocegen.Postcard}, rocegen.Load{Count: 2 * hops})
	slot := bytes.IndexFunc(collector.Memory(1336), func(r rune) bool { return r != 0 }) / 32
	labtest.Check(t, collector.Close())
	file, err := os.OpenFile(filepath.Join(dir, "postcard.store"), os.O_WRONLY, 0)
	labtest.Check(t, err)
	_, err = file.WriteAt(binary.LittleEndian.AppendUint32(nil, uint32(slot+1)), int64(guardsAt+slot%256*8))
	labtest.Check(t, errors.Join(err, file.Close()))
	for range 2 {
		answers, err := openStore(t, rocegen.StoreOptions{Dir: dir, Primitive: rocegen.Postcard}).Query(0, 1)
		labtest.Check(t, err)
		if answers[0].Found == answers[1].Found {
			t.Errorf("one of the two paths is torn: %+v", answers)
		}
		collector, _ = serve(t, dir) // which repairs it
		labtest.Check(t, collector.Close())
	}
}
