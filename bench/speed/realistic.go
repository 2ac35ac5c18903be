package main

import "fmt"

// recordFields is 64 bytes in eight fields.
const recordFields = "time:le64=now,switch:le32=7,flow:be32=key,depth:le16=random(0..4095),port:le16=3," +
	"_:bytes32,seq:le64=seq,sum:le32=crc32"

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
			result, err := r.runSend(nil, "--backend null -D 300ms "+flags)
			return result.WireGbps * 1e9, err
		}}
	}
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
		{"null: postcards, random keys, 1,024 queue pairs", baseline, uniform("--primitive postcard -q 1024"),
			plain, 3, 6},
		{"null: 64-byte WRITE", baseline, write("--size 64"), plain, 4.5, 8},
		{"null: Key-Write, 60 bytes", baseline, uniform("--size 60"), plain, 4.5, 8},
		{"null: records of 64 bytes", baseline, null("--record " + recordFields), plain, 4, 8},
		{"null: 64 KiB WRITE, in bit/s", "1,024 bytes", bits(repeated(64 << 10)), bits(repeated(1024)), 0.9, 1},
		{"null: 5,000-byte SEND, 1,024 queue pairs, in bit/s", "4,096-byte WRITE",
			bits(differing(5000) + " --op send -q 1024"), bits(differing(4096)), 0.6, 1},
		{"null: 5,000-byte SEND of a repeated word, 1,024 queue pairs, in bit/s", "4,096-byte WRITE",
			bits(repeated(5000) + " --op send -q 1024"), bits(repeated(4096)), 0, 0},
		{"alone: `reliable`, Key-Write", baseline, goBaseline(nil, "sender-alone-keywrite"), plain, 0, 0},
		{"alone: `reliable`, Key-Increment", baseline, goBaseline(nil, "sender-alone-keyincrement"), plain, 0, 0},
		{"alone: the collector, Key-Write", baseline, goBaseline(nil, "collector-alone-keywrite"), plain, 3, 8},
		{"alone: the collector, Key-Increment", baseline, goBaseline(nil, "collector-alone-keyincrement"), plain, 0,
			0},
	}
}

// repeated returns the flags of plain messages of a size. Each repeats one word, so its CRC needs no reading.
func repeated(size int) string { return fmt.Sprint("--primitive write --size ", size) }

// differing returns the flags of records of a size, whose every byte is copied and summed.
func differing(size int) string {
	return fmt.Sprintf("--record seq:le64=seq,flow:be32=key,noise:le32=random,_:bytes%d", size-16)
}
