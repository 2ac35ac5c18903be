package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/internal/endpoint"
	"github.com/rocegen/rocegen/internal/node"
)

func init() {
	baselines["api-words"] = func() (float64, error) { return apiWrites(8, 3_000_000, 0x9e3779b9) }
	baselines["api-pages"] = func() (float64, error) { return apiWrites(4096, 400_000, 1) }
}

// inMemory sends reliably into a collector on the network in memory, with a core for each.
const inMemory = "demo --backend memory "

// endToEndRows count what a collector has checked, executed and acknowledged.
func (r *rig) endToEndRows() []comparison {
	const baseline, ring = "the baseline", " --ring offset=128,slots=16384,tail=le64@0,head=le64@64"
	plain := goBaseline(nil, "plain")
	const timed = "--verify=false --slots 1Mi -D 500ms --keys uniform " // the slots are a collector's default
	frames := func(flags string) side { return r.demo(timed+flags, run.frameRate) }
	verified := func(flags string) side { return r.demo("--keys uniform --count 5M "+flags, run.frameRate) }
	self, _ := os.Executable()
	return []comparison{
		{"end to end: Key-Write", baseline, frames(""), plain, 2.4, 5},
		{"end to end: Key-Write, 1,024 queue pairs", baseline, frames("-q 1024"), plain, 1.8, 4},
		{"end to end: Key-Increment", baseline, frames("--primitive keyincrement"), plain, 1, 2},
		{"end to end: Postcarding", baseline, frames("--primitive postcard"), plain, 1.5, 3},
		{"end to end: Append", baseline, frames("--primitive append"), plain, 1.5, 3},
		{"end to end: 64-byte WRITE", baseline, frames(repeated(64)), plain, 1.5, 3},
		{"end to end: records into a ring, in batches of 16, consumed/s", baseline,
			r.demo(timed+"--batch 16 --record "+recordFields+ring, run.reportRate), plain, 2, 6},
		{"end to end: Key-Write, verified", baseline, verified(""), plain, 2, 5},
		{"end to end: Key-Write, 8 queue pairs, verified", "unverified", verified("-q 8"),
			verified("-q 8 --verify=false"), 0.6, 0.9},
		{"end to end: 8-byte `Write`s from Go", baseline, unpinned(self, "-baseline", "api-words"), plain, 0.5, 2},
		{"end to end: 4 KiB `Write`s from Go", "copy into the region plus hash/crc32",
			unpinned(self, "-baseline", "api-pages"), goBaseline(nil, "store"), 0.5, 0.9},
	}
}

func (r run) frameRate() float64  { return r.Sent / r.Seconds }
func (r run) reportRate() float64 { return r.Reports / r.Seconds }

// demo is a rate of the demo. That fails unless all is acknowledged, consumed and, if it was asked, verified.
func (r *rig) demo(flags string, rate func(run) float64) side {
	return side{rate: func() (float64, error) {
		result, err := r.run(nil, inMemory+flags)
		return rate(result), err
	}}
}

// unpinned is a measurement that prints its rate, and may use every core.
func unpinned(args ...string) side {
	return side{rate: func() (float64, error) { return printedRate(nil, args...) }}
}

// apiWrites calls Sender.Write with random bytes, each time so many slots further on in a region of
// 64 MiB. It counts until the last WRITE is acknowledged. The caller shares the sender's core.
func apiWrites(size, writes, step uint64) (float64, error) {
	const regionLen = 64 << 20
	ctx := context.Background()
	network, cpus := &rocegen.Network{Lossless: true}, node.AllowedCPUs()
	onCPU := func(i int) rocegen.Link { return rocegen.Link{Network: network, CPUs: []int{cpus[i%len(cpus)]}} }
	c, err := rocegen.StartCollector(ctx,
		rocegen.CollectorOptions{Link: onCPU(1), Slots: regionLen / 8, Prefault: 1337})
	if err != nil {
		return 0, err
	}
	s, err := rocegen.Dial(ctx, c.Address().String(), rocegen.Options{Link: onCPU(0), Primitive: rocegen.Plain})
	if err != nil {
		return 0, err
	}
	defer endpoint.Pin(onCPU(0).CPUs)()
	data := make([]byte, size)
	_, _ = rand.Read(data) // it never fails
	start := time.Now()
	for i := uint64(0); i < writes && err == nil; i++ {
		data[0]++
		err = s.Write(ctx, i*step*size%regionLen, data)
	}
	err = errors.Join(err, s.Flush(ctx))
	seconds := time.Since(start).Seconds()
	if acked := s.Summary().FramesAcked; err == nil && acked != writes {
		err = fmt.Errorf("%d frames were acknowledged for %d WRITEs", acked, writes)
	}
	return float64(writes) / seconds, err
}
