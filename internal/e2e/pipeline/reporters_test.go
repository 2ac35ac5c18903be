package pipeline

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net/netip"
	"path/filepath"
	"testing"
	"time"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/e2e/model"
	"github.com/rocegen/rocegen/internal/lab"
)

// crowd spells out the JSON fields of many senders and reporters.
type crowd struct {
	Reports     uint64
	Abandoned   uint64 `json:"reports_abandoned"`
	Unconfirmed uint64 `json:"reports_unconfirmed"`
	Failed      int    `json:"sources_failed"`
	Kind        string `json:"error_kind"`
	Spread      struct {
		Min, Median, Max float64
	} `json:"spread_reports_per_second"`
	Sources []struct {
		Address, Error string
		Reports        uint64
		Abandoned      uint64 `json:"reports_abandoned"`
		Skipped        uint64 `json:"reports_skipped"`
		Confirmed      uint64 `json:"reports_confirmed"`
		Acked          uint64 `json:"frames_acked"`
		Seconds        float64
	}
}

// keysBySource receives so many Key-Write reports, and returns who sent which keys.
func (s socket) keysBySource(reports int) map[netip.AddrPort][]uint32 {
	s.t.Helper()
	keys := map[netip.AddrPort][]uint32{}
	labtest.Check(s.t, s.SetReadDeadline(time.Now().Add(20*time.Second)))
	for range reports {
		b := make([]byte, 100)
		_, from, err := s.ReadFromUDPAddrPort(b)
		labtest.Check(s.t, err)
		keys[from] = append(keys[from], binary.BigEndian.Uint32(b[4:]))
	}
	return keys
}

func TestEachAddressReportsItsOwnKeys(t *testing.T) {
	t.Parallel()
	pair := labtest.Pair(t, lab.Wire{})
	translator := listen(t, pair.Collector, "", 40040)
	labtest.Shell(t, pair.Sender, `for i in 10 11 12 13; do ip addr add 192.0.2.$i/24 dev eth1; done
		busybox ping -c 1 -W 5 192.0.2.2`)
	capture := filepath.Join(t.TempDir(), "reports.pcap")
	for _, flags := range []string{
		"192.0.2.2 --src-ip 192.0.2.10-192.0.2.12 --src-ip 192.0.2.13",
		"2001:db8::2 --src-ip 2001:db8::a-2001:db8::d --backend xdp --pcap " + capture,
	} {
		s := labtest.Decode[crowd](labtest.Run(t, pair.Sender, "report --json -n 80 --keyspace 40", flags).OK())
		owners := map[uint32]netip.AddrPort{}
		got := map[string]uint64{}
		for from, keys := range translator.keysBySource(80) {
			got[from.Addr().Unmap().String()] += uint64(len(keys))
			for _, key := range keys {
				if owner, ok := owners[key]; ok && owner != from {
					t.Errorf("key %d came from %v and %v", key, owner, from)
				}
				owners[key] = from
			}
		}
		for _, source := range s.Sources {
			if source.Reports < 16 || source.Reports != got[source.Address] || len(s.Sources) != 4 {
				t.Errorf("%v arrived; %+v", got, s)
			}
		}
	}
	// A capture's reporters stay apart, on one address by their ports.
	for _, flags := range []string{"", "--backend xdp", "--src-ip 192.0.2.10-192.0.2.13"} {
		labtest.Run(t, pair.Sender, "report 192.0.2.2 --input", capture, flags).OK()
		if got := translator.keysBySource(80); len(got) != 4 {
			t.Errorf("with %q: %v", flags, got)
		}
	}
	labtest.Run(t, pair.Sender, "report 192.0.2.2 --src-ip 192.0.2.13-192.0.2.14").
		Fails(2, "192.0.2.14", "--backend xdp")
}

func TestAReporterWithNoAnswersStopsNoOther(t *testing.T) {
	labtest.NeedPlainBinary(t)
	t.Parallel()
	const reporters, count = 40, 20_000
	b := labtest.NewBridged(t, lab.Wire{})
	r := &rig{t: t, dir: t.TempDir()}
	labtest.Collect(t, b.Collector, "--slots 1Ki --store", r.dir)
	translator := translate(t, b.Sender)
	from := labtest.Plug(t, b.Switch, 3, lab.Wire{})
	labtest.Shell(t, from, "for i in $(seq 10 49); do echo addr add 192.0.2.$i/24 dev eth1; done | ip -batch -")
	flags := fmt.Sprint("--primitive keyincrement --retransmit --src-ip 192.0.2.10-192.0.2.49 -n ", count)

	labtest.Rule(t, b.Switch, "udp dport { 40040, 40044 } numgen random mod 100 < 1 drop")
	labtest.Run(t, from, report, flags).OK()
	want := model.KeyIncrement("independent", 1024, 2, count)
	labtest.Eventually(t, "the counters are the model's", func() bool {
		return bytes.Equal(r.memory("keyincrement"), want)
	})

	labtest.Rule(t, b.Switch, "ip saddr 192.0.2.10 udp dport 40040 drop")
	s := labtest.Decode[crowd](labtest.Run(t, from, report, flags, "--timeout 2s --backend xdp").
		Fails(1, "1 of the 40 reporters failed", "192.0.2.10"))
	if s.Reports != count || s.Unconfirmed != s.Sources[0].Reports || s.Failed != 1 || len(s.Sources) != reporters {
		t.Errorf("%+v", s)
	}
	peerTook(t, translator, 2*count-s.Unconfirmed)
}
