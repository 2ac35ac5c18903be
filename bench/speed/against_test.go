package main

import "testing"

func steady(command string, rate float64) side {
	return side{command: command, rate: func() (float64, error) { return rate, nil }}
}

func TestEachCommandIsComparedOnceAndMayLoseFivePercent(t *testing.T) {
	table := func(one, two float64) []comparison {
		return []comparison{
			{ours: steady("one", one), theirs: steady("", 1)},
			{ours: steady("two", two), theirs: steady("one", one)},
		}
	}
	rows := sideBySide(table(96, 188), table(100, 200))
	if len(rows) != 2 {
		t.Fatalf("%d rows for two commands", len(rows))
	}
	for i, want := range []bool{false, true} {
		m, err := rows[i].measure(3)
		if err != nil || m.misses(rows[i].least) != want {
			t.Errorf("%s: ratios %v, error %v; want missed = %v", rows[i].name, m.ratios, err, want)
		}
	}
}
