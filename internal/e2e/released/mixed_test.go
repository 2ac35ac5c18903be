package released

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/gopacket/pcapgo"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/e2e/model"
	"github.com/rocegen/rocegen/internal/lab"
)

const (
	send        = "send 192.0.2.2 --json "
	slots       = 4096
	storeHeader = 4096 // bytes before the memory that senders see
	collect     = "collect --json -i eth1 --store stores --slots 4Ki --lists 2"
)

// bothWays runs a test with the released binary in each of two roles, and this tree's in the other.
func bothWays(t *testing.T, test func(t *testing.T, first, second program)) {
	labtest.NeedRoot(t)
	then := released(t)
	now := present(t)
	t.Run("released first", func(t *testing.T) { test(t, then, now) })
	t.Run("released second", func(t *testing.T) { test(t, now, then) })
}

func expectStore(t *testing.T, dir, name string, want []byte) {
	t.Helper()
	if read(t, dir, "stores", name+".store")[storeHeader:] != string(want) {
		t.Errorf("the %s store differs from the model", name)
	}
}

func TestOneSendsAndTheOtherCollects(t *testing.T) {
	bothWays(t, func(t *testing.T, sender, collector program) {
		pair := labtest.Pair(t, lab.Wire{})
		dir := t.TempDir()
		collector.start(t, pair.Collector, dir, collect).Ready()
		deliver := func(flags string, frames uint64) {
			t.Helper()
			sender.run(t, pair.Sender, dir, send+"-n 1000 --inject drop@7 "+flags).Delivered(frames)
		}
		deliver("--primitive keywrite --verify", 2000)
		expectStore(t, dir, "keywrite", model.KeyWrite("independent", slots, 4, 2, 1000))
		deliver("--primitive keyincrement", 2000)
		expectStore(t, dir, "keyincrement", model.KeyIncrement("independent", slots, 2, 1000))
		deliver("--primitive postcard", 200)
		expectStore(t, dir, "postcard", model.Postcard(slots, 1000))
		deliver("--primitive append --lists 2", 250)
		expectStore(t, dir, "append-0", model.Append(slots, 2, 0, 1000))
		expectStore(t, dir, "append-1", model.Append(slots, 2, 1, 1000))
		plain := "--primitive write --size 2Ki --mtu 1024"
		if sender == present(t) { // the released collector has no private copy to give
			sender.run(t, pair.Sender, dir, send+"-n 1 "+plain).Fails(2, "--overwrite")
			plain += " --overwrite"
		}
		deliver(plain, 2000)
		expectStore(t, dir, "keywrite", model.Write(slots*8, 2048, 1000))
	})
}

func TestOneGoesOnWithTheFilesOfTheOther(t *testing.T) {
	bothWays(t, func(t *testing.T, first, second program) {
		pair := labtest.Pair(t, lab.Wire{})
		dir := t.TempDir()
		released(t).start(t, pair.Collector, dir, collect).Ready().Stop().OK() // a store keeps its version
		collector := first.start(t, pair.Collector, dir, collect).Ready()
		first.run(t, pair.Sender, dir, send+"-n 100").Delivered(200)
		first.run(t, pair.Sender, dir, "connect 192.0.2.2 --port 1338 --dir saved").OK()
		for _, p := range []program{second, first, second} {
			p.run(t, pair.Sender, dir, "send --json --resume saved --primitive append -n 2").Delivered(1)
		}
		collector.Stop().OK()

		second.start(t, pair.Collector, dir, "collect -i eth1 --store stores").Ready()
		second.run(t, pair.Sender, dir, send+"--primitive append -n 3").Delivered(1)
		expectStore(t, dir, "keywrite", model.KeyWrite("independent", slots, 4, 2, 100))
		for _, p := range []program{first, second} {
			rows := strings.Fields(p.run(t, nil, dir, "query --store stores --csv append").OK().Stdout)
			if got := strings.Join(rows[1:], " "); got != "0,1 0,2 0,1 0,2 0,1 0,2 0,1 0,2 0,3" {
				t.Errorf("%s finds the list %s", p, got)
			}
		}
	})
}

func TestBothBuildTheSameFrames(t *testing.T) {
	then := released(t)
	now := present(t)
	for _, workload := range []string{
		"keywrite", "keywrite --hash independent --redundancy 3", "keywrite --size 28 --keyspace 100",
		"keywrite --kernel portable", "keywrite --vlan 7 --pcp 3 --dscp 26 --ecn 1",
		"keyincrement", "keyincrement --hash independent", "append", "append --batch 16",
		"postcard", "postcard --redundancy 2", "write", "write --size 2501 --mtu 1024",
		"write --op write-imm", "write --op send", "write --op fetch-add",
	} {
		t.Run(workload, func(t *testing.T) {
			want := frames(t, then, workload)
			got := frames(t, now, workload)
			if len(got) != len(want) || len(want) == 0 {
				t.Fatalf("%d frames, and the released binary builds %d", len(got), len(want))
			}
			for i := range want {
				if !bytes.Equal(got[i], want[i]) {
					t.Fatalf("frame %d:\n     now %x\nreleased %x", i+1, got[i], want[i])
				}
			}
		})
	}
}

// The null backend cannot answer a READ, so these are compared on their way to one collector.
func TestBothAskForTheSameReads(t *testing.T) {
	pair := labtest.Pair(t, lab.Wire{})
	dir := t.TempDir()
	present(t).start(t, pair.Collector, dir, collect+" --first-psn 1000").Ready()
	request := regexp.MustCompile(`psn=\d+ addr=\w+ rkey=\w+ len=\d+`)
	reads := func(p program) []string {
		p.run(t, pair.Sender, dir, send+"--primitive write --op read -n 100 --pcap run.pcap").OK()
		dump := released(t).run(t, nil, dir, "dump run.pcap --opcode 12").OK().Stdout
		return slices.Compact(slices.Sorted(slices.Values(request.FindAllString(dump, -1)))) // some may be resent
	}
	want := reads(released(t))
	if got := reads(present(t)); len(want) < 100 || !slices.Equal(got, want) {
		t.Errorf("     now %q\nreleased %q", got, want)
	}
}

func frames(t *testing.T, p program, workload string) (all [][]byte) {
	t.Helper()
	dir := t.TempDir()
	line := "send --backend null --local-qpn 99 -n 1003 --pcap run.pcap --primitive " + workload
	p.run(t, nil, dir, line).OK()
	capture, err := pcapgo.NewReader(strings.NewReader(read(t, dir, "run.pcap")))
	labtest.Check(t, err)
	for {
		frame, _, err := capture.ReadPacketData()
		if errors.Is(err, io.EOF) {
			return all
		}
		labtest.Check(t, err)
		all = append(all, frame)
	}
}
