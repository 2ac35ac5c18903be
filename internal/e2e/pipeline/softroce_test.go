package pipeline

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/e2e/model"
)

func TestGuestHoldsWhatTheModelSays(t *testing.T) {
	const slots, count = 256, 2003 // slots collide, lists wrap, and a batch and a path stay partial
	for _, c := range []struct {
		// reports says what the reports are, and layout how they are written.
		reports, layout string
		want            map[int][]byte
	}{
		{"keywrite", "", map[int][]byte{1337: model.KeyWrite("dta", slots, 4, 2, count)}},
		{"keywrite --size 12 --redundancy 1", "--size 12",
			map[int][]byte{1337: model.KeyWrite("dta", slots, 12, 1, count)}},
		{"keywrite --size 28 --redundancy 8", "--size 28 --hash independent",
			map[int][]byte{1337: model.KeyWrite("independent", slots, 28, 8, count)}},
		{"keyincrement --redundancy 3", "--hash independent",
			map[int][]byte{1335: model.KeyIncrement("independent", slots, 3, count)}},
		{"append --lists 2", "--lists 2 --batch 16", map[int][]byte{
			1338: model.Append(slots, 2, 0, count), 1339: model.Append(slots, 2, 1, count),
		}},
		{"postcard", "", map[int][]byte{1336: model.Postcard(slots, count)}},
	} {
		for _, through := range []string{"send", "translate"} {
			t.Run(through+" "+c.reports, func(t *testing.T) {
				peer := labtest.SoftRoCE(t)
				regions := ""
				for port, memory := range c.want {
					regions += fmt.Sprintf(" %d:%d", port, len(memory))
				}
				peer.Collect(regions)
				reports := fmt.Sprint("-n ", count, " --primitive ", c.reports)
				if through == "send" {
					labtest.Run(t, peer.Sender, send, "--settle 0", reports, c.layout).OK()
				} else {
					translator := translate(t, peer.Sender, "--settle 0 --primitives",
						strings.Fields(c.reports)[0], c.layout)
					labtest.Run(t, peer.Sender, report, "--retransmit", reports).OK()
					peerTook(t, translator, count)
				}
				for port, memory := range c.want {
					peer.Expect(port, memory)
				}
			})
		}
	}
}

func peerTook(t *testing.T, translator *labtest.Process, reports uint64) {
	t.Helper()
	if s := finish(translator); s.Reports != reports {
		t.Errorf("want %d reports: %+v", reports, s)
	}
}

func TestTranslateToTheStockCollector(t *testing.T) {
	peer := labtest.SoftRoCE(t)
	peer.CollectStock("1337:2048 1338:1024 1339:1024 1340:1024 1341:1024")
	translator := translate(t, peer.Sender)
	for _, flags := range []string{
		"-n 290", "-n 300 --immediate", "-n 1001 --primitive append --lists 4",
	} {
		labtest.Run(t, peer.Sender, report, "--retransmit", flags).OK()
	}
	for _, flags := range []string{"-n 7 --primitive postcard", "-n 2 --primitive keyincrement"} {
		labtest.Run(t, peer.Sender, report, "--retransmit", flags).Fails(1, "rejected")
	}
	translator.Await("posts no receive")
	result := translator.Stop().Fails(1, "9 no_store")
	if s := labtest.Decode[translated](result); s.Reports != 1591 || s.Rejected != 9 {
		t.Errorf("%+v", s)
	}
	for _, name := range []string{"without the postcard store", "without the keyincrement store"} {
		if strings.Count(result.Stderr, name) != 1 {
			t.Errorf("%q is not said once:\n%s", name, result.Stderr)
		}
	}
	peer.Expect(1337, model.KeyWrite("dta", 256, 4, 2, 300))
	for list := range 4 {
		peer.Expect(1338+list, model.Append(256, 4, list, 1001))
	}
}
