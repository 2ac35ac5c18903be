package pipeline

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/e2e/model"
)

type paths struct {
	Reports uint64
	Whole   uint64 `json:"paths_whole"`
	Evicted uint64 `json:"paths_evicted"`
	Short   uint64 `json:"paths_short"`
}

// modelPaths plays the manual's order of postcards for sequential keys through an array of rows.
func modelPaths(flows, interleave, rows int) (p paths, whole map[uint32]bool) {
	type row struct{ flow, hops int }
	cache := make([]row, rows)
	whole = map[uint32]bool{}
	for step := range flows + interleave {
		for hop := range 5 {
			flow := step - hop*(interleave-1)/4
			if flow < 0 || flow >= flows {
				continue
			}
			p.Reports++
			r := &cache[model.PathSlot(uint32(flow), rows)]
			if r.hops > 0 && r.flow != flow {
				p.Evicted++
				r.hops = 0
			}
			*r = row{flow, r.hops + 1}
			if r.hops == 5 {
				whole[uint32(flow)] = true
				p.Whole++
				r.hops = 0
			}
		}
	}
	for _, r := range cache {
		p.Short += uint64(min(1, r.hops))
	}
	return p, whole
}

func TestWholeAndEvictedPathsAreTheModels(t *testing.T) {
	labtest.NeedPlainBinary(t)
	const flows, interleave, rows = 3000, 200, 1000
	want, whole := modelPaths(flows, interleave, rows)
	if want.Whole < flows/4 || want.Evicted < flows/4 {
		t.Fatalf("the case is too easy: %+v", want)
	}
	workload := fmt.Sprint("--primitive postcard --interleave ", interleave, " -n ", 5*flows)
	cache := fmt.Sprint("--cache ", rows)

	r := newRig(t, "--slots 1Mi")
	if got := labtest.Decode[paths](r.run(send, workload, cache).OK()); got != want {
		t.Errorf("send: %+v, want %+v", got, want)
	}
	for _, a := range r.answers("postcard --input", file(t, "keys.csv", keysBelow(flows))) {
		first := 5*a.Key + 1
		if slices.Equal(a.Hops, []uint32{first, first + 1, first + 2, first + 3, first + 4}) != whole[a.Key] {
			t.Fatalf("flow %d has %v, and whole is %v", a.Key, a.Hops, whole[a.Key])
		}
	}
	sent := r.memory("postcard")

	r = newRig(t, "--slots 1Mi")
	translator := translate(t, r.Sender, cache)
	r.run(report, workload, "--retransmit").OK()
	if got := labtest.Decode[paths](translator.Stop().OK()); got != want || !bytes.Equal(r.memory("postcard"), sent) {
		t.Errorf("translate: %+v, want %+v and the same memory", got, want)
	}
}

func keysBelow(n int) string {
	var text bytes.Buffer
	for key := range n {
		fmt.Fprintln(&text, key)
	}
	return text.String()
}

func TestTheShareOfWholePathsIsThatOfTheManual(t *testing.T) {
	labtest.NeedPlainBinary(t)
	for _, c := range []struct {
		flags string
		share float64
	}{{"--interleave 100 --cache 8Ki", 0.976}, {"--interleave 5k --cache 16Ki", 0.543}, {"--interleave 10k", 0.543}} {
		got := labtest.Decode[paths](labtest.Run(t, nil, "send --json --backend null --primitive postcard",
			"--keys uniform -n 5M", c.flags).OK())
		if share := float64(got.Whole) / 1e6; math.Abs(share-c.share) > 0.01 {
			t.Errorf("%s: %.3f, want %.3f", c.flags, share, c.share)
		}
	}
}

func TestAShortPathIsWrittenAtItsTimeOut(t *testing.T) {
	labtest.NeedPlainBinary(t)
	r := newRig(t, "--slots 256")
	translator := translate(t, r.Sender, "--path-timeout 20ms")
	r.run(report, "--primitive postcard -n 8").OK()
	r.await("postcard 1", `{"key":1,"found":true,"hops":[6,7,8,null,null]}`)
	if got := labtest.Decode[paths](translator.Stop().OK()); got != (paths{Reports: 8, Whole: 1, Short: 1}) {
		t.Errorf("%+v", got)
	}
}
