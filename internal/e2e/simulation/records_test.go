package simulation

import (
	"cmp"
	"fmt"
	"time"

	"github.com/rocegen/rocegen/scenario"
)

// ring fills rings of random build, in two runs, for a consumer that may be slow. That checks each record
// at the moment when it is shown, so it finds a tail that runs ahead and a head that is overrun.
func ring(s *site) error {
	o := scenario.Options{
		Record: fmt.Sprintf("seq:be32=seq+1,lap:u8=lap,_:bytes%d=random,sum:le32=crc32", s.pick(1, 7, 100, 300)),
		Batch:  s.pick(1, 1, 3, 4), QueuePairs: 1,
		Operation: []scenario.Operation{"write", "write", "write-imm", "send", "send-imm"}[s.Random.IntN(5)],
	}
	units := []string{"count", "index", "bytes"}[s.Random.IntN(3)]
	types := []string{"le64", "be32", "le16", "u8"}
	if units == "bytes" {
		types = types[:3]
	}
	pointer := func() string { return types[s.Random.IntN(len(types))] }
	o.Ring = fmt.Sprintf("offset=16,slots=%d,head=%s@8,pointers=%s", s.pick(5, 7, 16, 50), pointer(), units)
	if o.Operation == scenario.OpWrite {
		o.Ring += ",tail=" + pointer() + "@0"
	}
	if (o.Operation == scenario.OpWrite || o.Operation == scenario.OpWriteImmediate) && s.Random.IntN(3) == 0 {
		o.Ring += ",every=64Mi"
		o.QueuePairs = 3
	}
	c := scenario.CollectorOptions{Record: o.Record, Ring: o.Ring, ConsumeRate: float64(s.pick(0, 300, 10_000))}
	st, err := s.connected(c, o)
	if err != nil {
		return err
	}
	for range 2 {
		load := count(1 + s.Random.IntN(s.pick(30, 30, 30, 200)))
		load.Schedule.Rate.Value = float64(s.pick(0, 0, 100, 10_000))
		if s.Random.IntN(4) == 0 {
			load.Duration = 1 + s.Below(20*time.Millisecond)
		}
		if err := st.Run(s.ctx, load); err != nil {
			return fmt.Errorf("%s: %w", o.Ring, err)
		}
		done, got := st.Progress(), *s.collector.Summary().RecordCounts
		taken := done.Reports - done.Abandoned
		if err := cmp.Or(
			require(got == scenario.RecordCounts{ReportsConsumed: taken}, "%s: of %d records, %+v", o.Ring, taken, got),
			require(done.Consumed == taken, "%s: %+v", o.Ring, done)); err != nil {
			return err
		}
	}
	return st.Close()
}
