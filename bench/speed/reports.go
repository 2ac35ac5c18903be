package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/translator"
)

func init() { baselines["translator-alone"] = translatorAlone }

// reportRows are those of reports that come from outside, or go there.
func (r *rig) reportRows() []comparison {
	const baseline, csv, jsonLines = "the baseline", "%d,%d\n", `{"key":%d,"value":%d}` + "\n"
	plain := goBaseline(nil, "plain")
	return []comparison{
		{"whole process: frames of a CSV of random keys", baseline, r.fromFile("keys.csv", csv, ""), plain, 2, 4},
		{"whole process: frames of JSON Lines", baseline, r.fromFile("keys.jsonl", jsonLines, ""), plain, 0, 0},
		{"null: `--input --loop`, 64 queue pairs", baseline,
			r.fromFile("keys.csv", csv, "--loop -q 64 -D 300ms"), plain, 4, 8},
		{"alone: the translator, in reports/s", baseline, goBaseline(nil, "translator-alone"), plain, 2, 5},
		{"veth: `report --backend xdp`", "`send`, blind", side{rate: r.reportRate},
			r.send(r.dropping.Sender, blind), 0.9, 1},
	}
}

// fromFile sends a file of random keys, which it writes when that is first needed. A file is parsed
// before the run, so without flags the whole process is timed.
func (r *rig) fromFile(name, row, flags string) side {
	const rows = 3_000_000
	path := filepath.Join(r.dir, name)
	send := r.send(nil, "--backend null --input "+path+" "+flags)
	return side{rate: func() (float64, error) {
		if _, err := os.Stat(path); err != nil {
			var text []byte
			for i := range rows {
				text = fmt.Appendf(text, row, rand.Uint32(), i)
			}
			if err := os.WriteFile(path, text, 0o666); err != nil {
				return 0, err
			}
		}
		if flags == "" {
			return processRate("frames_sent", r.rocegen, "send", "--backend", "null", "--input", path)
		}
		return send.rate()
	}}
}

func (r *rig) reportRate() (float64, error) {
	flags := strings.Fields("report 192.0.2.2 -D 500ms --backend xdp --dst-mac 02:00:00:00:00:02 --keys uniform --json")
	cmd, err := output(r.dropping.Sender, append([]string{r.rocegen}, flags...)...)
	if err != nil {
		return 0, err
	}
	var result run
	err = json.Unmarshal(stdout(cmd), &result)
	return result.ReportRate, err
}

// translatorAlone hands a translator Key-Write datagrams of random keys, in batches as
// a ring does, and counts the reports whose two frames reach the null backend.
func translatorAlone() (float64, error) {
	const distinct, rounds, batchLen = 1 << 16, 150, 256
	var datagrams []datapath.Datagram
	for range distinct {
		r := dta.Report{Primitive: dta.KeyWrite, Long: true, Redundancy: 2, Key: rand.Uint32(),
			Data: []byte{1, 2, 3, 4}}
		datagrams = append(datagrams, datapath.Datagram{Payload: r.Append(nil)})
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	t, err := translator.Start(ctx, "", translator.Options{
		Sender: rocegen.Options{Link: rocegen.Link{Backend: rocegen.Null}},
		Listen: netip.MustParseAddrPort("127.0.0.1:0"), Primitives: []dta.Primitive{dta.KeyWrite},
		Backlog: translator.DefaultBacklog,
	})
	if err != nil {
		return 0, err
	}
	ended := make(chan error, 1)
	go func() { ended <- t.Run(ctx) }()
	start := time.Now()
	for round := range uint64(rounds) {
		for batch := range slices.Chunk(datagrams, batchLen) {
			t.Take(batch)
		}
		// Waiting for the round before keeps the reports within the backlog.
		for s := t.Summary(); s.Reports+s.ReportsDropped+s.ReportsRejected < round*distinct; {
			s = t.Summary()
		}
	}
	stop()
	err = <-ended
	return float64(t.Summary().FramesSent) / 2 / time.Since(start).Seconds(), err
}
