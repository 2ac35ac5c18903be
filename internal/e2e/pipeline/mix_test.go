package pipeline

import (
	"fmt"
	"io"
	"maps"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/e2e/model"
)

func expectCounts(t *testing.T, result *labtest.Result, want map[string]int) {
	t.Helper()
	got := labtest.Decode[struct {
		ByPrimitive map[string]int `json:"reports_by_primitive"`
	}](result).ByPrimitive
	if !maps.Equal(got, want) {
		t.Errorf("the reports are %v, want %v", got, want)
	}
}

func TestAMixOfWideRecordsLeavesTheModelsMemoryInTheGuest(t *testing.T) {
	const slots = 256 // keys collide, the lists wrap, and a batch and a path stay partial
	const reports = "-n 3010 --mix keywrite=40,append=30,keyincrement=20,postcard=10 " +
		"--size 20 --entry-size 16 --lists 2"
	counts := map[string]int{"keywrite": 1204, "append": 903, "keyincrement": 602, "postcard": 301}
	want := map[int][]byte{
		1335: model.KeyIncrement("dta", slots, 2, 602), 1336: model.Postcard(slots, 301),
		1337: model.KeyWrite("dta", slots, 20, 2, 1204),
		1338: model.Entries(slots, 16, 2, 0, 903), 1339: model.Entries(slots, 16, 2, 1, 903),
	}
	for _, through := range []string{"send", "send --batch 16 --inject drop=2%", "translate"} {
		t.Run(through, func(t *testing.T) {
			peer := labtest.SoftRoCE(t)
			regions := ""
			for port, memory := range want {
				regions += fmt.Sprintf(" %d:%d", port, len(memory))
			}
			peer.Collect(regions)
			if flags, direct := strings.CutPrefix(through, "send"); direct {
				expectCounts(t, labtest.Run(t, peer.Sender, send, "--settle 0", reports, flags).OK(), counts)
			} else {
				translator := translate(t, peer.Sender, "--settle 0 --size 20 --entry-size 16 --lists 2")
				expectCounts(t, labtest.Run(t, peer.Sender, report, "--retransmit", reports).OK(), counts)
				expectCounts(t, translator.Stop().OK(), counts)
			}
			for port, memory := range want {
				peer.Expect(port, memory)
			}
		})
	}
}

func TestThePrimitiveColumnReachesEachStore(t *testing.T) {
	t.Parallel()
	// In a pipe, the path is begun before the other primitives have shown up.
	const table = "primitive,key,hop,value\npostcard,7,1,11\nappend,1,,0x0102030405060708090a0b0c\npostcard,7,2,12\n" +
		"keywrite,192.0.2.5:1234-192.0.2.9:80/tcp,,0x100000000\npostcard,7,3,13\nkeyincrement,7,,5\nkeyincrement,7,,6\n"
	counts := map[string]int{"keywrite": 1, "append": 1, "keyincrement": 2, "postcard": 3}
	path := file(t, "mix.csv", table)
	sizes := "--size 8 --entry-size 12"
	for name, run := range map[string]func(r *rig) *labtest.Result{
		"a file": func(r *rig) *labtest.Result { return r.run(send, "--lists 2 --verify --input", path) },
		"a loop": func(r *rig) *labtest.Result { return r.run(send, "--lists 2 --loop -n 7 --input", path) },
		"a pipe": func(r *rig) *labtest.Result {
			p, in := r.piped(send + " --lists 2 --verify")
			_, _ = io.WriteString(in, table) // the counts tell
			labtest.Check(r.t, in.Close())
			return p.Wait()
		},
		"report": func(r *rig) *labtest.Result {
			translator := translate(r.t, r.Sender)
			defer finish(translator)
			return labtest.Run(r.t, r.Collector, report, "--backend packet --lists 2 --retransmit --input", path, sizes)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "--slots 256", sizes)
			expectCounts(t, run(r).OK(), counts)
			r.await("postcard 7", `{"key":7,"found":true,"hops":[11,12,13,null,null]}`)
			r.await("append --list 1", `{"list":1,"value":"0102030405060708090a0b0c"}`)
			r.await("keyincrement 7", `{"key":7,"found":true,"value":11}`)
			r.await("keywrite --input "+path,
				`{"key":2391076001,"found":true,"value":"0000000100000000","flow":"192.0.2.5:1234-192.0.2.9:80/6"}`)
		})
	}
}

func TestAMixKeepsItsWeightsWhereOneStoreIsSlow(t *testing.T) {
	labtest.NeedPlainBinary(t)
	r := newRig(t, "--slots 256")
	result := r.run(send, "--mix append=9,keyincrement=1 --batch 16 --outstanding 1 -D 300ms").OK()
	got := labtest.Decode[struct {
		ByPrimitive map[string]int `json:"reports_by_primitive"`
	}](result).ByPrimitive
	const mostLead = 4096 + 2*10 // each half ends at a report of the slow primitive, which is one in ten
	if off := got["append"] - 9*got["keyincrement"]; got["keyincrement"] == 0 || max(off, -off) > 9*mostLead/10+9 {
		t.Error(got)
	}
}

func TestWrongWorkloadsNameTheirCause(t *testing.T) {
	t.Parallel()
	table := file(t, "flows.csv", "sa,da,sp,dp,pr,ibyt\n192.0.2.5,192.0.2.9,1,2,TCP,3\n")
	mixed := file(t, "mix.csv", "primitive,key,value\nkeywrite,1,2\nappend,0,3\n")
	for flags, cause := range map[string]string{
		"--mix keywrite=70,append":                              `the weight in "append"`,
		"--mix keywrite=-1":                                     `the weight in "keywrite=-1"`,
		"--mix keywrite=0":                                      "--mix needs a weight above 0",
		"--mix keywrite=1 --mix keywrite=2":                     "keywrite has two weights",
		"--mix write=1":                                         `"write" is no primitive`,
		"--mix keywrite=1 --primitive write":                    "--mix is of reports",
		"--mix keywrite=1,append=1 --port 1337":                 "each need their store",
		"--mix keywrite=1,append=1 --entry-size 36":             "--entry-size for append is a multiple of 4 up to 32",
		"--port 1337 --input " + mixed:                          "each need their store",
		"--mix keywrite=1 --input " + mixed:                     "drop --mix",
		"--size 64":                                             "a multiple of 4 up to 60",
		"--speed 2":                                             "--speed keeps the timing of a file",
		"--speed 2 --rate 1k --input " + mixed:                  "--speed keeps the file's own timing",
		"--speed 2 --input " + mixed:                            `line 1, column 1: no column is named "time"`,
		"--traffic " + table:                                    "not a capture",
		"--primitive postcard --traffic " + table:               "has no hop",
		"--key-columns sa,da --input " + table:                  "2 columns are no key",
		"--key-columns sa,da,sp,dp,pr --input " + table:         `no column is named "value"`,
		"--key-columns pr --value-column ibyt --input " + table: table + ", line 2, column 5",
	} {
		labtest.Run(t, nil, "send --backend null -n 10", flags).Fails(2, cause)
	}
	labtest.Run(t, nil, "send --backend null -n 10 --primitive append --primitive postcard").OK("--mix sends several")
	labtest.Run(t, nil, "send --backend null -n 10 --mix keywrite=1 --batch 2").OK("--batch does nothing")
	result := labtest.Run(t, nil, "send --backend null -n 9 --mix keywrite=1,append=1 --batch 2 -s 8").OK()
	if result.Stderr != "" {
		t.Error(result.Stderr)
	}
}
