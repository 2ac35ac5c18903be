package drive

import (
	"fmt"
	"strings"
	"testing"
)

func TestCasesLeaveOutWhatDoesNotApply(t *testing.T) {
	var s Sweep
	for _, text := range []string{"primitive=keywrite, Append,write", "redundancy=1,2", "batch=1,16,16"} {
		if err := s.Add(text); err != nil {
			t.Fatal(err)
		}
	}
	cases, err := s.Cases(Case{})
	var got []string
	for _, c := range cases {
		got = append(got, fmt.Sprint(c.Primitive, c.Redundancy, c.Batch))
	}
	want := "keywrite 1 0,keywrite 2 0,append 0 1,append 0 16,write 0 0"
	if err != nil || strings.Join(got, ",") != want {
		t.Errorf("%v: %q", err, got)
	}
}

func TestASweepImpliesItsPrimitive(t *testing.T) {
	for text, want := range map[string]string{
		"size=4,28": "keywrite", "size=8,16": "write", "size=4,20 redundancy=1,2": "keywrite", "qps=1,2": "keywrite",
		"region-len=1Ki batch=1,4": "append", "cache=8Ki": "postcard", "op=read size=4": "write",
	} {
		var s Sweep
		for dimension := range strings.FieldsSeq(text) {
			if err := s.Add(dimension); err != nil {
				t.Fatal(err)
			}
		}
		if got := s.Implied().String(); got != want {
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
		var s Sweep
		_ = s.Add(first) // one that is refused adds nothing
		_ = s.Add(second)
		if cases, err := s.Cases(Case{}); err == nil && (len(cases) == 0 || len(cases) > MaxCases) {
			t.Errorf("%d cases", len(cases))
		}
	})
}
