package search

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/scenario"
)

func sweepOf(t *testing.T, texts ...string) sweep {
	t.Helper()
	s, err := option.ParseSweep(texts)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestCasesLeaveOutWhatDoesNotApply(t *testing.T) {
	s := sweepOf(t, "primitive=keywrite, Append,write", "redundancy=1,2", "batch=1,16,16")
	cases, err := s.cases(option.Settings{Command: option.InBench}, nil)
	var got []string
	for _, c := range cases {
		got = append(got, fmt.Sprintf("%s %d %d", c.Options.Primitive, c.Options.Redundancy, c.Options.Batch))
	}
	want := "keywrite 1 0,keywrite 2 0,append 0 1,append 0 16,write 0 0"
	if err != nil || strings.Join(got, ",") != want {
		t.Errorf("%v: %q", err, got)
	}
}

func TestASweepImpliesItsPrimitive(t *testing.T) {
	for text, want := range map[string]scenario.Primitive{
		"size=4,28": "keywrite", "size=8,16": "write", "size=4,20 redundancy=1,2": "keywrite", "qps=1,2": "keywrite",
		"region-len=1Ki batch=1,4": "append", "cache=8Ki": "postcard", "op=read size=4": "write",
	} {
		if got := sweepOf(t, strings.Fields(text)...).implied(); got != want {
			t.Errorf("%s implies %s, want %s", text, got, want)
		}
	}
}

func TestPauseCountersOfSeveralDrivers(t *testing.T) {
	for name, counts := range map[string]bool{
		"rx_pause_ctrl_phy":          true,
		"rx_prio3_pause":             true,
		"port.link_xoff_rx":          true,
		"rx_flow_control_xoff":       true,
		"rx_pfc_ena_frames_pri3":     true,
		"tx_pause_ctrl_phy":          false,
		"rx_prio3_pause_duration":    false,
		"port.link_xon_rx":           false,
		"rx_prio4_pause":             false,
		"rx_pfc_ena_frames_pri0":     false,
		"port.rx_priority_5_xoff_rx": false,
		"rx_pb_1_pxoff":              false,
		"rx_packets":                 false,
	} {
		if got := countPauses(nil, map[string]uint64{name: 1}, 3) == 1; got != counts {
			t.Errorf("%s counts: %t", name, got)
		}
	}
}

func TestATotalOfAnotherPrioritysPausesIsNoPushBack(t *testing.T) {
	before := map[string]uint64{"rx_prio3_pause": 7, "rx_pause_ctrl_phy": 7}
	after := map[string]uint64{"rx_prio3_pause": 7, "rx_prio4_pause": 5, "rx_pause_ctrl_phy": 12}
	if ours, theirs := countPauses(before, after, 3), countPauses(before, after, 4); ours != 0 || theirs != 5 {
		t.Error(ours, theirs)
	}
}

func FuzzSweep(f *testing.F) {
	f.Add("size=8,64,1Ki", "qps=1,2")
	f.Add("size="+strings.Repeat("8,", 300), "primitive=write")
	f.Fuzz(func(t *testing.T, first, second string) {
		s, err := option.ParseSweep([]string{first, second})
		if err != nil {
			return
		}
		cases, err := sweep(s).cases(option.Settings{Command: option.InBench}, nil)
		if err == nil && (len(cases) == 0 || len(cases) > option.MaxCases) {
			t.Errorf("%d cases", len(cases))
		}
	})
}

func TestASweepOfRecordsImpliesNoOtherPrimitive(t *testing.T) {
	s := option.Settings{
		Options: scenario.Options{Record: "seq:le64=seq"}, Search: scenario.Search{Sweep: []string{"batch=1,8"}},
	}
	if _, err := divideSweep(&s); err != nil || s.Options.Primitive != scenario.Record {
		t.Errorf("%v: the primitive is %q", err, s.Options.Primitive)
	}
}
