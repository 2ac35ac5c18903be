package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/rocegen/rocegen"
)

// recordFields is 64 bytes in eight fields.
const recordFields = "time:le64=now,switch:le32=7,flow:be32=key,depth:le16=random(0..4095),port:le16=3," +
	"_:bytes32,seq:le64=seq,sum:le32=crc32"

func init() { baselines["ring-in-memory"] = ringInMemory }

// recordRows are those of a user's own records.
func (r *rig) recordRows() []comparison {
	const baseline = "the baseline"
	plain := goBaseline(nil, "plain")
	self, _ := os.Executable()
	return []comparison{
		{"null: records of 64 bytes",
			baseline, r.send(nil, "--backend null -D 300ms --record "+recordFields), plain, 4, 8},
		{"memory: records into a ring, in batches of 16, consumed/s", baseline,
			unpinned(self, "-baseline", "ring-in-memory"), plain, 2, 6},
	}
}

// ringInMemory returns the records a second that the collector checked and consumed.
func ringInMemory() (float64, error) {
	const records, ring = 8_000_000, "offset=128,slots=16384,tail=le64@0,head=le64@64"
	ctx := context.Background()
	link := rocegen.Link{Network: &rocegen.Network{Lossless: true}}
	c, err := rocegen.StartCollector(ctx, rocegen.CollectorOptions{Link: link, Record: recordFields, Ring: ring})
	if err != nil {
		return 0, err
	}
	o := rocegen.Options{Link: link, Record: recordFields, Ring: ring, Batch: 16}
	s, err := rocegen.Send(ctx, c.Address().String(), o, rocegen.Load{Count: records})
	if got := c.Summary().RecordCounts; err == nil && (got.ReportsConsumed != records || got.RecordsBad > 0) {
		err = fmt.Errorf("of %d records: %+v", records, *got)
	}
	return records / s.Seconds, errors.Join(err, c.Close())
}
