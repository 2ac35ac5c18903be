package own

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/lab"
	"github.com/rocegen/rocegen/roce"
)

// design is how a responder behaves. It is written from other stacks' sources, and shares no
// transport code with the product.
type design struct {
	// lax checks no ICRC, P_Key, source, rkey or range, counts frames in its MSN, pads no READ response,
	// and hangs on a UC WRITE or on an empty WRITE with the expected PSN.
	lax bool
	// ackEvery, if not 0, acknowledges every so many messages unasked.
	ackEvery roce.MSN
	// cycle is the time for each 64 bytes that come or go.
	cycle time.Duration
	// responseLoss is the share of READ responses that are lost.
	responseLoss float64
}

// device is such a responder in a simulator, behind a TAP device. It acknowledges a duplicate with its own PSN.
type device struct {
	design
	host *lab.Namespace
	tap  *os.File
	// resetFile is removed by the device when it has been reset.
	resetFile string
	random    *rand.Rand

	mutex sync.Mutex
	state
}

type state struct {
	psn              roce.PSN
	msn              roce.MSN
	naked, hung      bool
	at               uint64
	memory           [deviceRegion]byte
	executed, copies int // frames with a payload
	reads            int
}

const (
	deviceRegion = 1 << 20
	toDevice     = "192.0.2.2 --dst-mac 02:00:00:00:00:02 --json --remote qpn=17,addr=0,len=1Mi,rkey=1"
)

// attach follows the manual's steps for a simulator.
func attach(t *testing.T, d design) *device {
	v := &device{
		design: d, host: labtest.Namespace(t), resetFile: filepath.Join(t.TempDir(), "reset"),
		random: rand.New(rand.NewPCG(1, 2)),
	}
	labtest.Shell(t, v.host,
		"ip tuntap add sim0 mode tap; ip addr add 192.0.2.1/24 dev sim0; ip link set sim0 mtu 4200 up")
	labtest.Check(t, v.host.Do(func() error {
		fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
		if err != nil {
			return err
		}
		request, _ := unix.NewIfreq("sim0")
		request.SetUint16(unix.IFF_TAP | unix.IFF_NO_PI)
		err = unix.IoctlIfreq(fd, unix.TUNSETIFF, request)
		v.tap = os.NewFile(uintptr(fd), "sim0")
		return err
	}))
	var running sync.WaitGroup
	running.Go(v.simulate)
	t.Cleanup(func() {
		_ = v.tap.Close()
		running.Wait()
	})
	return v
}

func (v *device) simulate() {
	frame := make([]byte, 1<<16)
	for {
		_ = v.tap.SetReadDeadline(time.Now().Add(10 * time.Millisecond))
		n, err := v.tap.Read(frame)
		if err != nil && !os.IsTimeout(err) {
			return
		}
		v.mutex.Lock()
		if err != nil && os.Remove(v.resetFile) == nil {
			v.state = state{}
		}
		var f roce.Frame
		if roce.Parse(frame[:n], &f) == roce.Accepted && f.DestQP == 17 {
			v.clock(n)
			v.receive(&f)
		}
		v.mutex.Unlock()
	}
}

func (v *device) clock(bytes int) { time.Sleep(time.Duration(1+bytes/64) * v.cycle) }

func (v *device) answer(to *roce.Frame, op roce.Opcode, psn roce.PSN, syndrome roce.Syndrome, payload []byte) {
	flow := roce.Flow{SrcMAC: to.DstMAC, DstMAC: to.SrcMAC, Src: to.Dst, Dst: netip.MustParseAddr("192.0.2.1")}
	frame := roce.Encode(nil, &flow, &roce.Packet{
		BTH:  roce.BTH{Opcode: op, PKey: roce.DefaultPKey, DestQP: 18, PSN: psn},
		AETH: roce.AETH{Syndrome: syndrome, MSN: v.msn}, Payload: payload,
	})
	if pad := -len(payload) & 3; v.lax && pad > 0 {
		frame = frame[:len(frame)-pad]
		frame[43] &^= 0x30
		binary.BigEndian.PutUint16(frame[16:], uint16(len(frame)-14))
		binary.BigEndian.PutUint16(frame[38:], uint16(len(frame)-34))
		binary.LittleEndian.PutUint32(frame[len(frame)-4:], roce.ICRC(frame[14:len(frame)-4], false))
	}
	v.clock(len(frame))
	if payload == nil || v.random.Float64() >= v.responseLoss {
		_, _ = v.tap.Write(frame)
	}
}

func (v *device) receive(f *roce.Frame) {
	isRead := f.Opcode == roce.ReadRequest
	switch ahead := f.PSN.Sub(v.psn); {
	case !v.lax && (!f.ValidICRC() || f.Opcode.Transport() != roce.RC):
	case f.Opcode.Transport() == roce.UC:
		v.hung = true
	case ahead > 0:
		if !v.naked && !v.hung {
			v.answer(f, roce.Acknowledge, v.psn, roce.NAKSequence, nil)
		}
		v.naked = true
	case ahead < 0 && isRead:
		v.respond(f)
	case ahead < 0:
		v.copies += min(1, len(f.Payload))
		v.answer(f, roce.Acknowledge, f.PSN, roce.ACK, nil)
	case v.hung:
		v.psn = v.psn.Add(1)
	case isRead:
		v.naked = false
		v.msn++
		v.psn = v.psn.Add(v.respond(f))
	default:
		v.write(f)
	}
}

func (v *device) write(f *roce.Frame) {
	v.naked = false
	v.psn = v.psn.Add(1)
	if f.Opcode.Is(roce.HasRETH) {
		v.at = f.RETH.Addr
	}
	v.at += uint64(copy(v.memory[v.at%deviceRegion:], f.Payload))
	v.executed += min(1, len(f.Payload))
	v.hung = v.lax && len(f.Payload) == 0
	if !v.hung && (v.lax || f.Opcode.Is(roce.EndsMessage)) {
		v.msn++
	}
	if f.AckReq || v.ackEvery != 0 && v.msn%v.ackEvery == 0 {
		v.answer(f, roce.Acknowledge, f.PSN, roce.ACK, nil)
	}
}

func (v *device) respond(f *roce.Frame) (frames int) {
	const mtu = 4096
	v.reads++
	data := v.memory[f.RETH.Addr%deviceRegion:]
	data = data[:min(len(data), int(f.RETH.Length))]
	frames = roce.MTU(mtu).Frames(len(data))
	for i := 0; i < frames && !v.hung; i++ {
		op := map[[2]bool]roce.Opcode{
			{true, true}: roce.ReadResponseOnly, {true, false}: roce.ReadResponseFirst,
			{false, false}: roce.ReadResponseMiddle, {false, true}: roce.ReadResponseLast,
		}[[2]bool{i == 0, i == frames-1}]
		v.answer(f, op, f.PSN.Add(i), roce.ACK, data[i*mtu:min(len(data), (i+1)*mtu)])
	}
	return frames
}

// holds requires that the device works, and that its memory starts so.
func (v *device) holds(t *testing.T, want []byte) {
	t.Helper()
	v.mutex.Lock()
	defer v.mutex.Unlock()
	if v.hung || !bytes.HasPrefix(v.memory[:], want) {
		t.Fatalf("hung: %t, after %d frames; or the memory is not the model's", v.hung, v.executed)
	}
}

func (v *device) change(f func(s *state)) {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	f(&v.state)
}
