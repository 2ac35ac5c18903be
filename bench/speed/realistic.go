package main

import (
	"encoding/json"
	"fmt"
	"os"
)

// realisticRows are those of the cases that are hardest for the design: random keys,
// many queue pairs, every operation, and both ends.
func (r *rig) realisticRows() []comparison {
	const baseline = "the baseline"
	plain := goBaseline(nil, "plain")
	null := func(flags string) side { return r.send(nil, "--backend null -D 300ms "+flags) }
	uniform := func(flags string) side { return null("--keys uniform " + flags) }
	zipf := func(flags string) side { return null("--keys zipf --keyspace 1M " + flags) }
	write := func(flags string) side { return null("--primitive write " + flags) }
	bits := func(flags string) side {
		return side{rate: func() (float64, error) {
			result, err := r.runSend(nil, "--backend null -D 300ms --primitive write "+flags)
			return result.WireGbps * 1e9, err
		}}
	}
	self, _ := os.Executable()
	return []comparison{
		{"null: random keys", baseline, uniform(""), plain, 6, 12},
		{"null: random keys, 8 queue pairs", baseline, uniform("-q 8"), plain, 6, 12},
		{"null: random keys, 64 queue pairs", baseline, uniform("-q 64"), plain, 6, 12},
		{"null: random keys, 1,024 queue pairs", baseline, uniform("-q 1024"), plain, 6, 12},
		{"null: random keys, one worker of 8", baseline, uniform("--shard 0/8"), plain, 6, 12},
		{"null: random keys, one worker of 8, 1,024 queue pairs in all", baseline,
			uniform("--shard 0/8 -q 1024"), plain, 6, 12},
		{"null: random keys, 64 queue pairs, two workers", "one", uniform("-q 64 --queue 0-1"),
			uniform("-q 64"), 1.7, 1.95},
		{"null: Zipf keys", baseline, zipf(""), plain, 4, 8},
		{"null: Zipf keys, 8 queue pairs", baseline, zipf("-q 8"), plain, 4, 8},
		{"null: Zipf keys, 1,024 queue pairs", baseline, zipf("-q 1024"), plain, 0, 0},
		{"null: 8-byte SEND", baseline, write("--op send"), plain, 5, 10},
		{"null: 8-byte WRITE with immediate data", baseline, write("--op write-imm"), plain, 5, 10},
		{"null: random keys, UC", baseline, uniform("--service uc"), plain, 6, 12},
		{"null: `--inject drop=0.01%`", baseline, null("--inject drop=0.01%"), plain, 5, 10},
		{"null: 64 KiB WRITE, in bit/s", "1,024 bytes", bits("--size 64Ki"), bits("--size 1024"), 0.9, 1},
		{"alone: `reliable`, Key-Write", baseline, goBaseline(nil, "sender-alone-keywrite"), plain, 0, 0},
		{"alone: `reliable`, Key-Increment", baseline, goBaseline(nil, "sender-alone-keyincrement"), plain, 0, 0},
		{"alone: the collector, Key-Write", baseline, goBaseline(nil, "collector-alone-keywrite"), plain, 3, 8},
		{"alone: the collector, Key-Increment", baseline, goBaseline(nil, "collector-alone-keyincrement"), plain, 0,
			0},
		{"memory: 8-byte `Write`s from Go", baseline, unpinned(self, "-baseline", "api-writes"), plain, 0.5, 2},
		{"memory: `demo`, random keys, verified", baseline, side{rate: r.demoInMemory}, plain, 2, 5},
	}
}

// unpinned is a measurement that prints its rate, and may use every core.
func unpinned(args ...string) side {
	return side{rate: func() (float64, error) { return printedRate(nil, args...) }}
}

func (r *rig) demoInMemory() (float64, error) {
	cmd, err := output(nil, r.rocegen, "demo", "--backend", "memory", "--keys", "uniform", "--count", "5M", "--json")
	if err != nil {
		return 0, err
	}
	var result struct {
		Acked    float64 `json:"frames_acked"`
		Seconds  float64 `json:"seconds"`
		Verified bool    `json:"verified"`
	}
	if err := json.Unmarshal(stdout(cmd), &result); err != nil || !result.Verified {
		return 0, fmt.Errorf("the demo verified nothing: %s", stdout(cmd))
	}
	return result.Acked / result.Seconds, nil
}
