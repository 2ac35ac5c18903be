package report

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/rocegen/rocegen/bench/internal/search"
)

// cell keeps a spreadsheet from reading text as a formula. Some split a line at
// semicolons, so what follows one is guarded too.
func cell(text string) string {
	parts := strings.Split(plain(text), ";")
	for i, part := range parts {
		if strings.IndexAny(strings.TrimLeft(part, ` "`), "=+-@") == 0 {
			parts[i] = "'" + part
		}
	}
	return strings.Join(parts, ";")
}

// decimal spells a number with three decimals, or with as many as six significant digits need.
func decimal(value float64) string {
	decimals := 3
	if value > 0 {
		decimals = min(max(decimals, 5-int(math.Floor(math.Log10(value)))), 15)
	}
	return strconv.FormatFloat(value, 'f', decimals, 64)
}

// consumption is that of a trial, in cells that are empty for what was not measured.
type consumption struct{ reports, rate, p50, p99, p999, max string }

func consumedCells(t *search.Trial) (c consumption) {
	if t.Consumption != nil {
		c.reports, c.rate = fmt.Sprint(t.Consumed), decimal(t.ConsumedRate())
	}
	if l := consumedLatency(t); l.Samples > 0 {
		c.p50, c.p99, c.p999, c.max = decimal(l.P50), decimal(l.P99), decimal(l.P999), decimal(l.Max)
	}
	return c
}

// CSV returns a row for each trial, with its workload and that workload's answer.
func CSV(r *search.Result) ([]byte, error) {
	columns := func(p *search.Point, t *search.Trial) [][2]string {
		text := fmt.Sprint
		w := &p.Workload
		consumed := consumedCells(t)
		return [][2]string{
			{"version", text(r.Version)}, {"label", cell(r.Label)}, {"host", cell(r.Setup.Host)},
			{"collector", cell(r.Setup.Collector)}, {"incomplete", text(r.Incomplete)},
			{"primitive", cell(string(w.Primitive))}, {"size", text(w.Size)}, {"redundancy", text(w.Redundancy)},
			{"batch", text(w.Batch)}, {"qps", text(w.QPs)},
			{"max_lossless_frames_per_second", decimal(p.Frames)}, {"max_lossless_reports_per_second",
				decimal(p.Reports)},
			{"limited_by", cell(string(p.LimitedBy))},
			{"seconds", decimal(t.Seconds)}, {"confirming", text(t.Confirming)}, {"verdict", cell(string(t.Verdict))},
			{"offered_frames_per_second", decimal(t.Offered)}, {"achieved_frames_per_second", decimal(t.Achieved)},
			{"delivered_frames_per_second", decimal(t.Delivered)},
			{"frames_sent", text(t.Sent)}, {"frames_acked", text(t.Acked)}, {"frames_lost", text(t.Lost)},
			{"gaps", text(t.Gaps)},
			{"frames_discarded_after_gap", text(t.AfterGap)}, {"frames_dropped_locally", text(t.DroppedLocally)},
			{"cnps", text(t.CNPs)}, {"pause_frames", text(t.Pauses)},
			{"p50_us", decimal(t.Latency.P50)}, {"p99_us", decimal(t.Latency.P99)}, {"p999_us",
				decimal(t.Latency.P999)},
			{"max_us", decimal(t.Latency.Max)},
			{"confirmed", text(p.Confirmed)}, {"search", text(t.Search)},
			{"measure", cell(p.Measure.String())}, {"op", cell(string(w.Operation))}, {"entry_size", text(w.EntrySize)},
			{"interleave", text(w.Interleave)}, {"cache", text(w.Cache)}, {"region_len", text(w.RegionLen)},
			{"payload_gbps", decimal(p.PayloadGbps)}, {"max_lossless_paths_per_second", decimal(p.Paths)},
			{"max_lossless_burst_frames", text(p.Burst)}, {"burst_frames", text(t.Burst)},
			{"retransmits", text(t.Retransmits)},
			{"paths_whole", text(t.PathsWhole)}, {"paths_evicted", text(t.PathsEvicted)},
			{"mix", cell(w.Mix)}, {"input", cell(w.Input)},
			{"keys", cell(string(w.Keys))}, {"lists", text(w.Lists)}, {"swept", cell(w.Swept)},
			{"consumed_by", cell(string(r.Method.Witness))}, {"reports_consumed", consumed.reports},
			{"consumed_reports_per_second", consumed.rate}, {"consumed_p50_us", consumed.p50},
			{"consumed_p99_us", consumed.p99}, {"consumed_p999_us", consumed.p999}, {"consumed_max_us", consumed.max},
		}
	}
	var rows [][]string
	add := func(pairs [][2]string, which int) {
		var row []string
		for _, pair := range pairs {
			row = append(row, pair[which])
		}
		rows = append(rows, row)
	}
	add(columns(new(search.Point), new(search.Trial)), 0)
	for _, p := range r.Points() {
		for _, t := range p.Trials {
			add(columns(&p, &t), 1)
		}
	}
	var out bytes.Buffer
	err := csv.NewWriter(&out).WriteAll(rows)
	return out.Bytes(), err
}
