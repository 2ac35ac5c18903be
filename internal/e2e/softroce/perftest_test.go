package softroce

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
)

// A server tells nobody when it listens, so --wait tries until it does.
const toPerftest = "send 192.0.2.2 --json --peer perftest --wait 20s --timeout 20s --primitive write"

func TestPerftestServersComplete(t *testing.T) {
	const messages = 1000
	for _, c := range []struct {
		server, flags string
		size, frames  uint64
	}{
		{"ib_write_bw", "--size 64", 64, 1},
		{"ib_write_bw -R -q 4", "--qps 4", 8, 1},
		{"ib_write_bw -q 4 -m 512 -s 8", "--qps 4 --size 2Ki --region-len 1Mi", 2048, 4},
		{"ib_write_bw -c UC", "--service uc --size 2Ki --rate 2k", 2048, 2},
		{"ib_read_bw", "--op read --size 2Ki", 2048, 2},
		{"ib_send_bw -R", "--op send --size 100", 65536, 1}, // it prints its own size
		{"ib_atomic_bw", "--op fetch-add", 8, 1},
		{"debian13 ib_write_bw -q 4", "--qps 4", 8, 1},
		{"debian13 ib_write_bw -c UC", "--service uc --rate 2k", 8, 1},
		{"debian13 ib_write_bw -R --write_with_imm -n 1000", "--op write-imm --size 0", 65536, 1},
		{"debian13 ib_read_bw -R", "--op read", 8, 1},
		{"debian13 ib_send_bw -c UC -r 1000", "--op send --service uc --rate 2k", 65536, 1},
		{"debian13 ib_atomic_bw -R -A CMP_AND_SWAP", "--op compare-swap", 8, 1},
	} {
		t.Run(c.server, func(t *testing.T) {
			peer := labtest.SoftRoCE(t)
			peer.Start(c.server + " -F")
			s := labtest.Run(t, peer.Sender, toPerftest, fmt.Sprint("-n ", messages), c.flags).OK().Summary()
			acked := messages * c.frames
			if strings.Contains(c.flags, "--service uc") {
				acked = 0
			}
			log := peer.Await("exit")
			result := regexp.MustCompile(fmt.Sprintf(`\n\s*%d\s+%d\s`, c.size, messages))
			if s.Sent != messages*c.frames || s.Acked != acked || peer.Refused() != 0 ||
				!strings.Contains(log, "exit 0") || !result.MatchString(log) {
				t.Errorf("%+v\n%s", s, log)
			}
		})
	}
}

func TestPerftestWithOtherOptionsIsNamed(t *testing.T) {
	peer := labtest.SoftRoCE(t)
	peer.Start("ib_write_bw -F -q 2")
	labtest.Run(t, peer.Sender, toPerftest, "-n 1").Fails(1, "unsuitable", "needs the server `ib_write_bw`")
	peer.Start("ib_write_bw -F -q 2")
	labtest.Run(t, peer.Sender, toPerftest, "-n 1 --qps 3").Fails(1, "it has 2 queue pairs", "`ib_write_bw -q 3`")
}

func TestCollectServesPerftestClients(t *testing.T) {
	peer := asClient(t)
	collector := labtest.Collect(t, peer.Sender, "--peer perftest --timeout 20s")
	var frames uint64
	for _, c := range []struct {
		client string
		frames uint64
	}{
		{"ib_write_bw -n 10", 10 * 64},
		{"ib_write_bw -R -q 2 -s 2000 -n 100", 2 * 2 * 100},
		{"debian13 ib_write_bw -R -s 8 -n 1000", 1000},
		{"debian13 ib_write_bw -c UC -q 3 -s 8 -n 100", 3 * 100},
	} {
		peer.Start(c.client + " -F 192.0.2.1")
		if log := peer.Await("exit"); !strings.Contains(log, "exit 0") || peer.Refused() != 0 {
			t.Errorf("%s:\n%s", c.client, log)
		}
		frames += c.frames
	}
	result := collector.Stop().OK("reports 10 messages of 65536 bytes", "reports 1000 messages of 8 bytes")
	const exchanges = 40 // the SENDs of the clients with -R
	if s := result.Summary(); s.Executed < frames || s.Executed > frames+exchanges ||
		strings.Contains(result.Stderr, "gave up") {
		t.Errorf("want %d frames: %+v\n%s", frames, s, result.Stderr)
	}
}
