package rocegen_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/scenario"
)

const (
	ringFields = "seq:le32=seq,key:be32=key,who:le32=sender,sum:le32=crc32"
	ringPlace  = "offset=16,slots=100,tail=le64@0,head=le64@8"
)

// ringCollector starts a collector of records, and returns the options of a sender of the same.
func ringCollector(t *testing.T, c rocegen.CollectorOptions) (*rocegen.Collector, rocegen.Options) {
	c.Link.Network, c.Slots = new(rocegen.Network), 16
	collector, err := rocegen.StartCollector(t.Context(), c)
	labtest.Check(t, err)
	t.Cleanup(func() { labtest.Check(t, collector.Close()) })
	return collector, rocegen.Options{
		Link: rocegen.Link{Network: c.Link.Network}, Record: c.Record, Ring: c.Ring, Table: c.Table,
	}
}

func TestARingHoldsItsRecordsAndNothingElse(t *testing.T) {
	memory := bytes.Repeat([]byte{0xee}, 200)
	c, o := ringCollector(t, rocegen.CollectorOptions{Buffers: []rocegen.Buffer{{Port: 7471, Memory: memory}}})
	o.Record, o.Ring = "seq:be16=seq+1,own:u8,sum:le32=crc32", "offset=20,slots=5,stride=9,tail=be16@3,pointers=bytes"
	o.Settle, o.Verify = -1, true
	o.Fill = func(r rocegen.Records) {
		for i := range r.Len {
			r.At(i)[2] = 100 + byte(r.Seq) + byte(i)
		}
	}
	_, err := rocegen.Send(t.Context(), c.Address().String(), o, rocegen.Load{Count: 12})
	labtest.Check(t, err)
	c.Sync()
	want := bytes.Repeat([]byte{0xee}, 200)
	for seq := range byte(12) {
		record := []byte{0, seq + 1, 100 + seq}
		copy(want[20+9*(seq%5):], binary.LittleEndian.AppendUint32(record, crc32.ChecksumIEEE(record)))
	}
	want[3], want[4] = 0, 12*9
	if !bytes.Equal(memory, want) {
		t.Errorf("\n got %x\nwant %x", memory, want)
	}
}

func TestManySendersFillTheirOwnRings(t *testing.T) {
	c, o := ringCollector(t, rocegen.CollectorOptions{Record: ringFields, Ring: ringPlace + ",every=2Ki"})
	o.Batch, o.Verify, o.Link.Inject = 7, true, "drop=1%,reply:drop=1%"
	var consumed uint64
	for shard := range 2 {
		o.Shard = rocegen.Shard{Index: shard, Count: 2}
		o.Link.Sources = []netip.Addr{netip.MustParseAddr("2001:db8::a"), netip.MustParseAddr("2001:db8::b")}
		o.QueuePairs = 4
		s, err := rocegen.Send(t.Context(), c.Address().String(), o, rocegen.Load{Count: 5000})
		labtest.Check(t, err)
		consumed += *s.ReportsConsumed
	}
	if got := *c.Summary().RecordCounts; consumed != 5000 || got != (scenario.RecordCounts{ReportsConsumed: 5000}) {
		t.Errorf("%d consumed; the collector has %+v", consumed, got)
	}
	for ring, want := range []byte{0, 2, 1, 3} {
		if got := c.Memory(7471)[ring*2048+16+8]; got != want {
			t.Errorf("ring %d is that of sender %d", ring, got)
		}
	}
}

func TestATableKeepsTheLastRecordOfEachSlot(t *testing.T) {
	c, o := ringCollector(t, rocegen.CollectorOptions{Record: "key:le32=key,slot:u8=slot", Table: "slots=7,stride=6"})
	o.QueuePairs, o.Verify = 3, true
	_, err := rocegen.Send(t.Context(), c.Address().String(), o, rocegen.Load{Count: 70_000})
	labtest.Check(t, err)
	for slot := range 7 {
		if got := c.Memory(7471)[6*slot:][:5]; binary.LittleEndian.Uint32(got) != uint32(69_993+slot) ||
			got[4] != byte(slot) {
			t.Errorf("slot %d holds %x", slot, got)
		}
	}
}

func TestAConsumerThatStopsEndsTheRunWithTrueCounts(t *testing.T) {
	c, o := ringCollector(t, rocegen.CollectorOptions{Record: ringFields, Ring: ringPlace, ConsumeRate: 1e-3})
	o.Link.Timeout = 500 * time.Millisecond
	s, err := rocegen.Send(t.Context(), c.Address().String(), o, rocegen.Load{Count: 1000})
	if !errors.Is(err, rocegen.ErrStalled) || s.Reports != 100 || s.ReportsConsumed == nil || *s.ReportsConsumed != 0 {
		t.Errorf("%v: %+v", err, s)
	}
}

func TestAHeadThatMisbehavesEndsTheRun(t *testing.T) {
	for want, head := range map[string]func(tail uint64) uint64{
		"from 5 to 4": func(uint64) uint64 { return 4 },
		"from 5 to 8": func(tail uint64) uint64 { return tail + 2 },
	} {
		memory := make([]byte, 2000)
		memory[0], memory[8] = 5, 5
		c, o := ringCollector(t, rocegen.CollectorOptions{Buffers: []rocegen.Buffer{{
			Port: 7471, Memory: memory, OnWrite: func(int, []byte) { memory[8] = byte(head(uint64(memory[0]))) },
		}}})
		o.Record, o.Ring, o.Settle = ringFields, ringPlace, -1
		_, err := rocegen.Send(t.Context(), c.Address().String(), o, rocegen.Load{Count: 1})
		if !errors.Is(err, rocegen.ErrUnsuitable) || !strings.Contains(err.Error(), "offset 8 went "+want) {
			t.Errorf("%s: %v", want, err)
		}
	}
}

func TestRecordsThatCannotWorkWriteNothing(t *testing.T) {
	c, right := ringCollector(t, rocegen.CollectorOptions{Record: ringFields, Ring: ringPlace})
	for want, change := range map[string]func(o *rocegen.Options){
		"leave the region":           func(o *rocegen.Options) { o.Ring = "offset=16,slots=101" },
		"too small for a batch":      func(o *rocegen.Options) { o.Ring, o.Batch = "offset=16", 101 },
		"needs a ring without gaps":  func(o *rocegen.Options) { o.Ring, o.Batch = "stride=32", 2 },
		"offset 8 has to be READ":    func(o *rocegen.Options) { o.Transport = rocegen.Tofino },
		"queue pairs share a region": func(o *rocegen.Options) { o.QueuePairs = 2 },
		"the shards would all":       func(o *rocegen.Options) { o.Shard.Count = 2 },
		"no table and no tail":       func(o *rocegen.Options) { o.Operation = rocegen.OpSend },
		"need their fields":          func(o *rocegen.Options) { o.Record = "" },
		"Options.Immediate":          func(o *rocegen.Options) { o.Immediate = "0x100000000" },
		"an input fills":             func(o *rocegen.Options) { o.Record = "a:le32=column" },
	} {
		o := right
		change(&o)
		_, err := rocegen.Send(t.Context(), c.Address().String(), o, rocegen.Load{Count: 1})
		if !errors.Is(err, rocegen.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", want, err)
		}
	}
	if s := c.Summary(); s.BytesExecuted != 0 {
		t.Errorf("%+v", s)
	}
}

func TestRecordsFromAPipeAndFromTraffic(t *testing.T) {
	c, o := ringCollector(t, rocegen.CollectorOptions{Record: "inner:be16=column(a.b),seq:u8=seq+1", Ring: "slots=3"})
	pipe := filepath.Join(t.TempDir(), "pipe")
	labtest.Check(t, syscall.Mkfifo(pipe, 0o600))
	go func() { _ = os.WriteFile(pipe, []byte(`{"a":{"b":258}}`+"\n"+`{"a":{"b":3}}`), 0) }() // Send misses the rows
	_, err := rocegen.Send(t.Context(), c.Address().String(), o, rocegen.Load{Input: pipe})
	if got := c.Memory(7471); err != nil || !bytes.Equal(got, []byte{1, 2, 1, 0, 3, 2, 0, 0, 0}) {
		t.Errorf("%x: %v", got, err)
	}
	o.Record = "flow:le16=key,seq:u8=seq+1"
	s, err := rocegen.Send(t.Context(), c.Address().String(), o, rocegen.Load{Traffic: "testdata/captures/atomic.pcap"})
	if got := c.Summary(); err != nil || s.Reports == 0 || got.ReportsConsumed != 2+s.Reports || got.RecordsBad > 0 {
		t.Errorf("%+v of %d reports: %v", got.RecordCounts, s.Reports, err)
	}
}

func TestEachOfManySendersFindsItsOwnStall(t *testing.T) {
	c, o := ringCollector(t,
		rocegen.CollectorOptions{Record: ringFields, Ring: ringPlace + ",every=2Ki", ConsumeRate: 1e-3})
	o.Link.Timeout = 500 * time.Millisecond
	o.Link.Sources = []netip.Addr{netip.MustParseAddr("2001:db8::a"), netip.MustParseAddr("2001:db8::b")}
	s, err := rocegen.Send(t.Context(), c.Address().String(), o, rocegen.Load{Count: 1000})
	if !errors.Is(err, rocegen.ErrStalled) || s.Reports-s.ReportsAbandoned != 200 || *s.ReportsConsumed != 0 {
		t.Errorf("%v: %+v", err, s)
	}
}
