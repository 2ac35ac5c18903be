// Package bench tests `rocegen bench`, metrics and many senders through the
// binary. The tests assert only what holds on a busy machine. BenchmarkAccuracy
// has the tight bounds, and wants a quiet one.
package bench

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/lab"
)

func TestMain(m *testing.M) { labtest.Main(m) }

const bench = "bench 192.0.2.2 --json"

// result spells out the public JSON fields, so that renaming one fails a test.
type result struct {
	Version    int    `json:"version"`
	Label      string `json:"label"`
	Incomplete bool   `json:"incomplete"`
	Error      string `json:"error"`
	point
	Sweep []point `json:"sweep"`
}

type point struct {
	Workload struct {
		Primitive  string `json:"primitive"`
		Size       int    `json:"size"`
		QPs        int    `json:"qps"`
		Operation  string `json:"op"`
		RegionLen  int    `json:"region_len"`
		Interleave int    `json:"interleave"`
		Cache      int    `json:"cache"`
	} `json:"workload"`
	Rate      float64 `json:"max_lossless_frames_per_second"`
	Reports   float64 `json:"max_lossless_reports_per_second"`
	Paths     float64 `json:"max_lossless_paths_per_second"`
	Whole     float64 `json:"share_of_whole_paths"`
	Burst     int     `json:"max_lossless_burst_frames"`
	Measure   string  `json:"measure"`
	Payload   float64 `json:"payload_gbps"`
	LimitedBy string  `json:"limited_by"`
	Evidence  string  `json:"evidence"`
	Confirmed bool    `json:"confirmed"`
	Trials    []trial `json:"trials"`
}

type trial struct {
	Offered  float64 `json:"offered_frames_per_second"`
	Achieved float64 `json:"achieved_frames_per_second"`
	Verdict  string  `json:"verdict"`
	Sent     uint64  `json:"frames_sent"`
	Acked    uint64  `json:"frames_acked"`
	Lost     uint64  `json:"frames_lost"`
	Gaps     uint64  `json:"gaps"`
	CNPs     uint64  `json:"cnps"`
	Resent   uint64  `json:"retransmits"`
	Whole    uint64  `json:"paths_whole"`
	Evicted  uint64  `json:"paths_evicted"`
	Latency  struct {
		P50     float64 `json:"p50"`
		P99     float64 `json:"p99"`
		P999    float64 `json:"p999"`
		Max     float64 `json:"max"`
		Samples int64   `json:"samples"`
	} `json:"latency_us"`
}

func (p *point) acked() (sum uint64) {
	for _, t := range p.Trials {
		sum += t.Acked
	}
	return sum
}

func run(t testing.TB, n *lab.Namespace, args ...string) result {
	t.Helper()
	return labtest.Decode[result](labtest.Run(t, n, append([]string{bench}, args...)...).OK())
}

func read(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	labtest.Check(t, err)
	return string(text)
}

func limitRate(t testing.TB, sw *lab.Namespace, rate int) {
	labtest.Rule(t, sw, fmt.Sprintf("ip daddr 192.0.2.2 udp dport 4791 limit rate over %d/second burst %d packets drop",
		rate, rate/50))
}

// delayReplies makes a switch hold the collector's RoCE frames back. The bridge
// drops them, and a packet socket sends copies on when their time has come.
func delayReplies(t testing.TB, sw *lab.Namespace, delay time.Duration) {
	var fd int
	var out unix.SockaddrLinklayer
	labtest.Check(t, sw.Do(func() error {
		from, errFrom := net.InterfaceByName("host2")
		to, errTo := net.InterfaceByName("host1")
		var err error
		fd, err = unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0)
		if errors.Join(errFrom, errTo, err) != nil {
			return errors.Join(errFrom, errTo, err)
		}
		out.Ifindex = to.Index
		all := binary.NativeEndian.Uint16([]byte{0, unix.ETH_P_ALL})
		return errors.Join(
			unix.SetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_IGNORE_OUTGOING, 1),
			unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_RCVTIMEO, &unix.Timeval{Usec: 50_000}),
			unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: all, Ifindex: from.Index}))
	}))
	labtest.Rule(t, sw, "ip saddr 192.0.2.2 udp dport 4791 drop")
	type held struct {
		frame []byte
		due   time.Time
	}
	var running sync.WaitGroup
	var stopped atomic.Bool
	queue := make(chan held, 1<<14)
	running.Go(func() {
		defer close(queue)
		for !stopped.Load() {
			const etherType, ipProtocol = 12, 23
			frame := make([]byte, 512)
			n, err := unix.Read(fd, frame)
			if err == nil && n > ipProtocol && frame[etherType] == 8 && frame[etherType+1] == 0 &&
				frame[ipProtocol] == unix.IPPROTO_UDP {
				queue <- held{frame[:n], time.Now().Add(delay)}
			}
		}
	})
	running.Go(func() {
		for h := range queue {
			for left := time.Until(h.due); left > 0; left = time.Until(h.due) {
				pause := unix.NsecToTimespec(int64(left)) // Go's own timers may be a millisecond late
				_ = unix.Nanosleep(&pause, nil)
			}
			_ = unix.Sendto(fd, h.frame, 0, &out) // the sender sees a failure as a lost reply
		}
	})
	t.Cleanup(func() {
		stopped.Store(true)
		running.Wait()
		_ = unix.Close(fd)
	})
}
