package main

const thousandSources = "--src-ip 198.18.0.1-198.18.3.232"

// workloadRows are those of telemetry as a network makes it.
func (r *rig) workloadRows() []comparison {
	const baseline = "the baseline"
	plain := goBaseline(nil, "plain")
	null := func(flags string) side { return r.send(nil, "--backend null -D 300ms --keys uniform "+flags) }
	return []comparison{
		{"null: a mix of four primitives", baseline,
			null("--mix keywrite=60,append=20,keyincrement=10,postcard=10"), plain, 4, 8},
		{"null: Key-Write, 20 bytes", baseline, null("--size 20"), plain, 4, 8},
		{"null: 1,000 source addresses", baseline, null(thousandSources), plain, 4, 8},
		{"null: Append, entries of 16 bytes", baseline, null("--primitive append --entry-size 16"), plain, 0, 0},
	}
}
