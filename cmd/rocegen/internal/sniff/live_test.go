package sniff

import (
	"maps"
	"slices"
	"testing"

	"golang.org/x/net/bpf"

	"github.com/rocegen/rocegen/internal/e2e/capturetest"
)

func TestTheFilterPassesWhatTheDecoderReads(t *testing.T) {
	vm, err := bpf.NewVM(filter)
	if err != nil {
		t.Fatal(err)
	}
	passes := func(frame []byte) bool {
		n, err := vm.Run(frame)
		return err == nil && n > 0
	}
	write := capturetest.Frames(t, capturetest.Recorded("cases/pfc"))[0]
	wanted := capturetest.Tunnelled(write)
	maps.Copy(wanted, capturetest.Tagged(write))
	wanted["RoCE"] = write
	wanted["RoCE over IPv6"] = capturetest.Frames(t, capturetest.Recorded("atomic"))[3]
	wanted["pause"] = capturetest.Frames(t, capturetest.Recorded("cases/pfc"))[2]
	wanted["ICMP"] = capturetest.Frames(t, capturetest.Recorded("cases/hop-limit"))[4]
	for name, frame := range wanted {
		if !passes(frame) {
			t.Errorf("%s is dropped", name)
		}
	}
	for name, at := range map[string]int{"another EtherType": 13, "TCP": 23, "another port": 37} {
		frame := slices.Clone(write)
		frame[at] = 6
		if passes(frame) {
			t.Errorf("%s passes", name)
		}
	}
}
