package softroce

import (
	"bytes"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/lab"
)

// In these tests Soft-RoCE sends, and the collector takes its frames on the quick paths.

// The values of ibv_wr_opcode.
const (
	verbsWrite = iota
	verbsWriteImmediate
	verbsSend
	verbsSendImmediate
)

// asClient returns the peer with the MTU of our link, which its REQ has to fit.
func asClient(t *testing.T) *labtest.Peer {
	peer := labtest.SoftRoCE(t)
	peer.Run("real-ip link set eth0 mtu 1500")
	t.Cleanup(func() {
		peer.Run(fmt.Sprint("real-ip link set eth0 mtu ", labtest.PeerMTU, "; real-ip link set eth0.100 mtu ",
			labtest.PeerMTU))
	})
	return peer
}

// burst has the peer post messages to a buffer, and calls posted when it has. It takes IPv6, as Soft-RoCE
// numbers its IPv4 packets, and so no two of those have the same headers.
func burst(t *testing.T, peer *labtest.Peer, b rocegen.Buffer, opcode, size, count int, posted func()) {
	t.Helper()
	b.Port, b.Address, b.RKey, b.PrivateData = 7471, 4096, 7, []byte{0}
	var collector *rocegen.Collector
	labtest.Check(t, peer.Sender.Do(func() (err error) {
		collector, err = rocegen.StartCollector(t.Context(), rocegen.CollectorOptions{
			Link: rocegen.Link{Interface: lab.Interface, Timeout: time.Minute}, Slots: 1024, Buffers: []rocegen.Buffer{b},
		})
		return err
	}))
	defer func() { labtest.Check(t, collector.Close()) }()
	peer.Start(fmt.Sprintf("device burst %v %d %d %d", lab.Host(1)[1].Addr(), opcode, size, count))
	func() {
		defer posted()
		peer.Await("posted")
	}()
	if log := peer.Await("exit"); log != "posted\nexit 0" || peer.Refused() != 0 {
		t.Errorf("%d frames were refused:\n%s", peer.Refused(), log)
	}
}

func TestShortMessagesOfSoftRoCEAreMatchedInRuns(t *testing.T) {
	const count = 100 // Soft-RoCE sends 128 ahead of the ACKs
	peer := asClient(t)
	for _, opcode := range []int{verbsWriteImmediate, verbsSend, verbsSendImmediate} {
		for _, size := range []int{1, 13, 64} {
			var sent []byte
			var immediates, want []uint32
			var inRuns int
			var gate sync.WaitGroup
			gate.Add(1)
			// The first message holds the worker up, so the others reach it as one batch.
			taken := func() {
				gate.Wait()
				inRuns += bytes.Count(debug.Stack(), []byte(".receiveRun("))
			}
			b := rocegen.Buffer{
				Memory:      make([]byte, size*count),
				OnSend:      func(message []byte) { taken(); sent = append(sent, message...) },
				OnImmediate: func(value uint32) { taken(); immediates = append(immediates, value) },
			}
			burst(t, peer, b, opcode, size, count, gate.Done)
			if opcode == verbsWriteImmediate {
				sent = b.Memory
			}
			for i := 0; i < count && opcode != verbsSend; i++ {
				want = append(want, 0x01020300+uint32(i))
			}
			if !peer.Holds(0, sent) || !slices.Equal(immediates, want) || inRuns == 0 {
				t.Errorf("opcode %d, %d bytes: %d in runs, immediate data %x, payloads %x",
					opcode, size, inRuns, immediates, sent)
			}
		}
	}
}

// A region of 4 MiB takes payloads of 1 KiB past the cache.
func TestLongWritesOfSoftRoCEAreStreamed(t *testing.T) {
	const count = 200
	peer := asClient(t)
	for _, size := range []int{1024, 5003} {
		memory := make([]byte, 4<<20)
		burst(t, peer, rocegen.Buffer{Memory: memory}, verbsWrite, size, count, func() {})
		if !peer.Holds(0, memory[:size*count]) || len(bytes.Trim(memory[size*count:], "\x00")) > 0 {
			t.Errorf("WRITEs of %d bytes left other bytes than were sent", size)
		}
	}
}
