package softroce

import (
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
)

const toRing = "send 192.0.2.2 --json --region-from rep:addr=be64@0,rkey=be32@8,len=be32@12 --batch 16 --record " +
	"time:le64=now,seq:le64=seq,switch:le32=7,flow:le32=key,depth:le16=random(0..4095),_:bytes2,sum:le32=crc32"

func TestTheRingExampleConsumesEveryRecordUnderLoss(t *testing.T) {
	for name, flags := range map[string]string{
		"tail":      "--ring offset=128,tail=le64@0,head=le64@64 --verify",
		"write-imm": "--ring offset=128,head=le64@64 --op write-imm",
		"send":      "--ring offset=128,slots=1024,head=le64@64 --op send",
		"send-imm":  "--ring offset=128,slots=1024,head=le64@64 --op send-imm",
	} {
		t.Run(name, func(t *testing.T) {
			peer := labtest.SoftRoCE(t)
			peer.Start("ring 30000")
			peer.Await("ready")
			count, total := "100000", "good=100000 bad=0 overrun=0"
			if name == "send-imm" { // it adds little to the two before it
				count, total = "10000", "good=10000 bad=0 overrun=0"
			}
			r := labtest.Run(t, peer.Sender, toRing, flags, "--inject drop=1%,reply:drop=1% -n", count).OK()
			s := labtest.Decode[struct {
				labtest.Summary
				Consumed uint64                `json:"reports_consumed"`
				Latency  struct{ P50 float64 } `json:"consumed_latency_us"`
			}](r)
			if s.Consumed != s.Reports || s.Retransmits == 0 || s.Latency.P50 == 0 {
				t.Errorf("%+v", s)
			}
			t.Logf("%.0f records/s, %d resent, p50 %.0f µs", s.ReportRate, s.Retransmits, s.Latency.P50)
			peer.Await(total)
		})
	}
}

func TestASecondRunGoesOnFromThePointersAndOneWithNoHeadOverruns(t *testing.T) {
	peer := labtest.SoftRoCE(t)
	peer.Start("ring 5000")
	peer.Await("ready")
	for _, total := range []string{"good=700 bad=0 overrun=0", "good=1400 bad=0 overrun=0"} {
		labtest.Run(t, peer.Sender, toRing, "--ring offset=128,tail=le64@0,head=le64@64 -n 700").OK()
		peer.Await(total)
	}

	peer.Start("ring 10")
	peer.Await("ready")
	labtest.Run(t, peer.Sender, toRing, "--ring offset=128,tail=le64@0 -n 3000").OK()
	peer.Await("bad=0 overrun=19") // of the 1,976 that do not fit, a few may have been in time
}
