package softroce

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/e2e/model"
)

const regionLen = 1 << 17

func TestAProgramWithPrivateDataAndItsRegionInTheREP(t *testing.T) {
	peer := labtest.SoftRoCE(t)
	peer.Start(fmt.Sprint("device cm ", regionLen))
	peer.Await("ready")
	const to = "send 192.0.2.2 --port 7471 --json -n 5000"
	const from = "--region-from rep:addr=be64@0,rkey=be32@8,len=be32@12"
	word := "--private-data " + hex.EncodeToString([]byte("sesame"))
	labtest.Run(t, peer.Sender, to, from).Fails(1, "REJ 28", `"say the word"`, "--private-data")
	labtest.Run(t, peer.Sender, to, word, "--timeout 1s").Fails(1, "did not SEND", "0002.", "--region-from rep:")
	labtest.Run(t, peer.Sender, to, word, "--region-from rep:addr=be64@0,rkey=be64@8,len=be32@16").Fails(1,
		"does not fit")

	// The program grants 16 READs at most, and rejects a REQ for more.
	labtest.Run(t, peer.Sender, to, word, from, "--qps 2 --verify -v").OK("asking once more").Delivered(10_000)
	labtest.Run(t, peer.Sender, to, word, from).Delivered(10_000)
	peer.Expect(0, model.KeyWrite("dta", regionLen/8, 4, 2, 5000))
}

// fixedDevice starts the queue pairs, and returns the description of each.
func fixedDevice(t *testing.T, peer *labtest.Peer) []string {
	peer.Start(fmt.Sprint("device fixed 192.0.2.1 ", regionLen))
	return strings.Fields(peer.Await("ready"))[:5]
}

func withoutPSN(remote string) string { return remote[:strings.Index(remote, ",psn=")] }

func TestFourFixedQueuePairsOnTwoRegions(t *testing.T) {
	peer := labtest.SoftRoCE(t)
	qps := fixedDevice(t, peer)
	const reports = regionLen / 8
	flags := fmt.Sprintf("--remote %s --remote %s --remote %s,local-qpn=103 --remote %s",
		qps[0], withoutPSN(qps[1]), qps[2], withoutPSN(qps[3]))
	checks := labtest.Run(t, peer.Sender, "doctor 192.0.2.2", flags).OK().Stdout
	if strings.Count(checks, "expects PSN") != 4 || !strings.Contains(checks, "answers to our QPN 104") {
		t.Error(checks)
	}
	labtest.Run(t, peer.Sender, send, "--primitive write --verify", fmt.Sprint("-n ", reports),
		flags).Delivered(reports)

	// Each slot is in one of the regions, so together they make the model's.
	want := model.Write(regionLen, 8, reports)
	var sum [regionLen]byte
	for region := range 2 {
		memory, err := hex.DecodeString(strings.Join(strings.Fields(peer.Run(fmt.Sprintf("xxd -p /tmp/%d.region",
			region))), ""))
		labtest.Check(t, err)
		used := 0
		for i := 0; i < len(memory); i += 8 {
			word := binary.LittleEndian.Uint64(memory[i:])
			binary.LittleEndian.PutUint64(sum[i:], binary.LittleEndian.Uint64(sum[i:])+word)
			used += int(min(1, word))
		}
		if used < reports/3 {
			t.Errorf("region %d has %d of %d slots", region, used, reports)
		}
	}
	if string(sum[:]) != string(want) || peer.Refused() != 0 {
		t.Errorf("the regions do not add up to the model's, or %d frames were refused", peer.Refused())
	}
	labtest.Run(t, peer.Sender, send, "-n 1 --remote", qps[0]).Fails(1, "expects PSN", "nothing was sent")

	// With one queue pair on each region, they are two stores.
	qps = fixedDevice(t, peer)
	translator := labtest.Start(t, peer.Sender, "translate 192.0.2.2 --json --primitives keywrite,keyincrement",
		"--remote", qps[0]+",port=1337", "--remote", qps[1]+",port=1335").Ready()
	for _, primitive := range []string{"keywrite", "keyincrement"} {
		labtest.Run(t, peer.Sender, "report 192.0.2.1 -n 1000 --rate 10k --retransmit --primitive", primitive).OK()
	}
	translator.Stop().Delivered(4000)
	peer.Expect(0, model.KeyWrite("dta", regionLen/8, 4, 2, 1000))
	peer.Expect(1, model.KeyIncrement("dta", regionLen/8, 2, 1000))
}

func TestAUCQueuePair(t *testing.T) {
	peer := labtest.SoftRoCE(t)
	uc := "--service uc --rate 5kpps --remote " + withoutPSN(fixedDevice(t, peer)[4])
	arrived := func(want []byte) {
		t.Helper()
		labtest.Eventually(t, "the memory is the model's", func() bool { return peer.Holds(2, want) })
		peer.Expect(2, want)
	}
	labtest.Run(t, peer.Sender, send, uc, "-n 2000").OK()
	arrived(model.KeyWrite("dta", regionLen/8, 4, 2, 2000))
	labtest.Run(t, peer.Sender, send, uc, "--primitive write --size 4Ki -n 32").OK()
	arrived(model.Write(regionLen, 4096, 32))
}

func TestCompareSwapAndEmptyMessages(t *testing.T) {
	peer := labtest.SoftRoCE(t)
	peer.Collect("1337:4096")
	labtest.Run(t, peer.Sender, send, "--primitive write --op compare-swap -n 1500 --verify").Delivered(1500)
	want := make([]byte, 4096)
	for slot := range uint64(512) { // the first report for a slot wins
		binary.LittleEndian.PutUint64(want[8*slot:], slot+1)
	}
	for _, op := range []string{"write", "write-imm", "send", "read"} {
		labtest.Run(t, peer.Sender, send, "--primitive write --size 0 -n 100 --op", op).Delivered(100)
	}
	peer.Expect(1337, want)
	peer.Await("received bytes=0 immediate=99")
}

func TestResumeFromTheFiveFilesAlone(t *testing.T) {
	peer := labtest.SoftRoCE(t)
	peer.Collect("1337:8192")
	dir := t.TempDir()
	labtest.Run(t, peer.Sender, "connect 192.0.2.2 --settle 0 --dir", dir).OK()
	labtest.Check(t, os.Remove(filepath.Join(dir, "connection.json")))
	labtest.Run(t, peer.Sender, "send -n 1 --resume", dir).Fails(2, "do not tell the collector")
	for _, count := range []int{10, 300} {
		labtest.Run(t, peer.Sender, send, fmt.Sprint("-n ", count), "--resume", dir).Delivered(uint64(2 * count))
	}
	peer.Expect(1337, model.KeyWrite("dta", 1024, 4, 2, 300))
}
