package report

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/bench/internal/search"
	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/scenario"
)

func TestTextStaysTextInASpreadsheet(t *testing.T) {
	for text, want := range map[string]string{
		"rack 7": "rack 7", "=A1": "'=A1", "+1": "'+1", "-x": "'-x", "@x": "'@x", "\t=A1": "' =A1", "a;=A1": "a;'=A1",
		"a\r\n=A1": "a  =A1", "": "",
	} {
		if got := cell(text); got != want {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func TestASweepIsDrawnAndItsDoubtsAreMarked(t *testing.T) {
	var r search.Result
	for i, size := range []int{8, 64, 1024} {
		p := search.Point{Trials: []search.Trial{{Offered: 100, Sent: 100, Acked: 75}}}
		p.Workload.Primitive = "write"
		p.Workload.Size = size
		p.Answer = search.Answer{Frames: 90, LimitedBy: search.Collector, Confirmed: i > 0}
		r.Sweep = append(r.Sweep, p)
	}
	page, err := HTML(&r)
	for text, want := range map[string]int{
		`<tr class="doubtful">`: 1, "<figcaption>The answer against size": 1, ">doubtful</text>": 1,
		">frames lost (%)</text>": 3,
	} {
		if got := bytes.Count(page, []byte(text)); err != nil || got != want {
			t.Errorf("%q comes %d times: %v", text, got, err)
		}
	}
}

func TestTheReportsShowWhatWasConsumed(t *testing.T) {
	latency := &scenario.Latency{P50: 111, P99: 222, P999: 333, Max: 444, Samples: 9}
	for _, c := range []struct {
		witness     search.Witness
		consumption *search.Consumption
		rowEnd      string
		// rates and latencies are how often the page shows the consumed rate and the latency's p99.
		rates, latencies int
	}{
		{search.ByACK, nil, ",,,,,,,", 0, 0},
		{search.ByCount, &search.Consumption{Consumed: 1554}, ",count,1554,777.000,,,,", 1, 0},
		{search.ByHead, &search.Consumption{Consumed: 1554, ConsumedLatency: latency},
			",head,1554,777.000,111.000,222.000,333.000,444.000", 1, 2},
	} {
		r := search.Result{Method: search.Method{Witness: c.witness}}
		r.Trials = []search.Trial{{
			Offered: 100, Achieved: 100, Seconds: 1.5, DrainSeconds: 0.5, Verdict: search.Pass,
			Consumption: c.consumption,
		}}
		r.Conclude(true)
		if table, err := CSV(&r); err != nil || !bytes.HasSuffix(table, []byte(c.rowEnd+"\n")) {
			t.Errorf("%v: %s", err, table)
		}
		page, err := HTML(&r)
		for text, want := range map[string]int{
			"<td>777</td>": c.rates, "<figcaption>Consumption against load": c.rates,
			units.Micros(222) + "</": c.latencies, "<figcaption>Latency from due time to consumed": c.latencies / 2,
		} {
			if got := bytes.Count(page, []byte(text)); err != nil || got != want {
				t.Errorf("by %q, %q comes %d times: %v", c.witness, text, got, err)
			}
		}
	}
}

// merge shows results from files, which may hold anything.
func FuzzStoredResultsRender(f *testing.F) {
	f.Add(`{}`)
	f.Add(`{"label":"<script>","setup":{"host":"<script>"},` +
		`"workload":{"primitive":"\u001b[2J<script>"},"trials":[{"verdict":"<script>"}]}`)
	f.Add(`{"max_lossless_frames_per_second":1e308,` +
		`"trials":[{"offered_frames_per_second":1e308,"latency_us":{"p50":-1,"max":1e308,"samples":1}}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		var r search.Result
		if json.Unmarshal([]byte(text), &r) != nil {
			return
		}
		var table strings.Builder
		Table(&table, &r)
		page, errHTML := HTML(&r)
		_, errCSV := CSV(&r)
		if errHTML != nil || errCSV != nil || bytes.Contains(page, []byte("<script")) ||
			strings.Contains(table.String(), "\x1b") {
			t.Errorf("%v, %v:\n%s\n%s", errHTML, errCSV, &table, page)
		}
	})
}
