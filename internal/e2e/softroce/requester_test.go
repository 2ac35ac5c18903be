package softroce

import (
	"bytes"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/xdp"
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

// slowLink has one port, which looks for frames so seldom that those of an emulated guest come in batches.
type slowLink struct{ datapath.Link }

func (l slowLink) Ports() []datapath.Port { return []datapath.Port{slowPort{l.Link.Ports()[0]}} }

type slowPort struct{ datapath.Port }

func (p slowPort) Receive() [][]byte {
	time.Sleep(10 * time.Millisecond)
	return p.Port.Receive()
}

// messages is what the peer posts at once, to a port.
type messages struct{ port, opcode, size int }

const burstLen = 128 // so many frames Soft-RoCE sends ahead of the ACKs

// burst has the peer post messages, and returns the memory of the store on their port. It takes IPv6, as
// Soft-RoCE numbers its IPv4 packets, and so no two of those have the same headers.
func burst(t *testing.T, peer *labtest.Peer, o rocegen.CollectorOptions, m messages) []byte {
	t.Helper()
	var link datapath.Link
	var collector *rocegen.Collector
	labtest.Check(t, peer.Sender.Do(func() (err error) {
		if link, err = xdp.Open(t.Context(), xdp.Options{Interface: lab.Interface}); err != nil {
			return err
		}
		o.Link = rocegen.Link{Interface: lab.Interface, Datapath: slowLink{link}, Timeout: time.Minute}
		o.Slots = 1024
		collector, err = rocegen.StartCollector(t.Context(), o)
		return err
	}))
	defer func() { labtest.Check(t, errors.Join(collector.Close(), link.Close())) }()
	peer.Start(fmt.Sprintf("device burst %v %d %d %d %d", lab.Host(1)[1].Addr(), m.port, m.opcode, m.size, burstLen))
	if log := peer.Await("exit"); log != "exit 0" || peer.Refused() != 0 {
		t.Errorf("%+v: %d frames were refused:\n%s", m, peer.Refused(), log)
	}
	return collector.Memory(uint16(m.port))
}

func serving(b rocegen.Buffer) rocegen.CollectorOptions {
	b.Port = 7471
	return rocegen.CollectorOptions{Buffers: []rocegen.Buffer{b}}
}

func TestShortMessagesOfSoftRoCEAreMatchedInRuns(t *testing.T) {
	peer := asClient(t)
	for _, opcode := range []int{verbsWriteImmediate, verbsSend, verbsSendImmediate} {
		for _, size := range []int{1, 13, 64} {
			var sent []byte
			var immediates, want []uint32
			var inRuns int
			taken := func() { inRuns += bytes.Count(debug.Stack(), []byte(".receiveRun(")) }
			b := rocegen.Buffer{
				Memory:      make([]byte, size*burstLen),
				OnSend:      func(message []byte) { taken(); sent = append(sent, message...) },
				OnImmediate: func(value uint32) { taken(); immediates = append(immediates, value) },
			}
			burst(t, peer, serving(b), messages{7471, opcode, size})
			if opcode == verbsWriteImmediate {
				sent = b.Memory
			}
			for i := 0; i < burstLen && opcode != verbsSend; i++ {
				want = append(want, 0x01020300+uint32(i))
			}
			if !peer.Holds(0, sent) || !slices.Equal(immediates, want) || inRuns == 0 {
				t.Errorf("opcode %d, %d bytes: %d in runs, immediate data %x, payloads %x",
					opcode, size, inRuns, immediates, sent)
			}
		}
	}
}

// holdsBurst requires that memory has the peer's messages, and then zeros.
func holdsBurst(t *testing.T, peer *labtest.Peer, memory []byte, m messages) {
	t.Helper()
	if sent := m.size * burstLen; !peer.Holds(0, memory[:sent]) || len(bytes.Trim(memory[sent:], "\x00")) > 0 {
		t.Errorf("%+v left other bytes than were sent", m)
	}
}

// The slots of Key-Write have seqlocks, and a list has a cursor. WRITEs of 24 bytes straddle slots.
func TestWritesOfSoftRoCEFillWideSlotsAndLists(t *testing.T) {
	peer := asClient(t)
	for _, m := range []messages{{1337, verbsWrite, 32}, {1337, verbsWrite, 24}, {1338, verbsWrite, 16}} {
		holdsBurst(t, peer, burst(t, peer, rocegen.CollectorOptions{Size: 28}, m), m)
	}
}

// A region of 4 MiB takes payloads of 1 KiB past the cache.
func TestLongWritesOfSoftRoCEAreStreamed(t *testing.T) {
	peer := asClient(t)
	for _, size := range []int{1024, 5003} {
		memory, m := make([]byte, 4<<20), messages{7471, verbsWrite, size}
		burst(t, peer, serving(rocegen.Buffer{Memory: memory}), m)
		holdsBurst(t, peer, memory, m)
	}
}
