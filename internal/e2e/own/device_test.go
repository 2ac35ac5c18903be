package own

import (
	"bytes"
	"encoding/binary"
	"fmt"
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

// design is how a responder differs from the rules. It is written from other stacks' sources, and shares no
// transport code with the product.
type design struct {
	// lax checks no ICRC, P_Key, source, rkey or range, counts frames in its MSN, pads no READ response,
	// and hangs on a UC WRITE or on an empty WRITE with the expected PSN.
	lax bool
	// nic acknowledges a duplicate with the latest PSN and not with its own, tells credits, and asks for
	// 655 ms in an RNR NAK.
	nic bool
	// ackEvery, if not 0, acknowledges every so many messages unasked.
	ackEvery roce.MSN
	// resources, if not 0, is the most READs and atomics that may be unanswered.
	resources             int
	cnpWithNAK, noAtomics bool
	// cycle is the time for each 64 bytes that come or go.
	cycle time.Duration
	// responseLoss is the share of READ responses that are lost.
	responseLoss float64
}

// device is such a responder in a simulator, behind a TAP device.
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
	psn               roce.PSN
	msn               roce.MSN
	naked, hung, dead bool
	// left is what the open WRITE has yet to bring, and at where that goes.
	left, at uint64
	memory   [deviceRegion]byte
	receives int // that are posted
	loseIn   int // counts down to a frame with a payload that is lost
	owed     int // ACKs that an earlier run has left it to send
	// originals has the results of atomics.
	originals map[roce.PSN]uint64
	// held is the answers that wait for a pause in the requests, behind so many unanswered READs and atomics.
	held       [][]byte
	unanswered int

	// These count frames with a payload. A WRITE that only repeats the one before it is not among the executed.
	executed, asked int
	reads           int
}

const (
	deviceRegion = 1 << 20 // its address and its length
	deviceMTU    = 4096
	toDevice     = "192.0.2.2 --dst-mac 02:00:00:00:00:02 --json --remote qpn=17,addr=1Mi,len=1Mi,rkey=1"
)

var hostAddr = netip.MustParseAddr("192.0.2.1")

// openTAP follows the manual's steps for a simulator.
func openTAP(t *testing.T, mtu int) (host *lab.Namespace, tap *os.File) {
	host = labtest.Namespace(t)
	labtest.Shell(t, host,
		fmt.Sprintf("ip tuntap add sim0 mode tap; ip addr add 192.0.2.1/24 dev sim0; ip link set sim0 mtu %d up", mtu))
	labtest.Check(t, host.Do(func() error {
		fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
		if err != nil {
			return err
		}
		request, _ := unix.NewIfreq("sim0")
		request.SetUint16(unix.IFF_TAP | unix.IFF_NO_PI)
		err = unix.IoctlIfreq(fd, unix.TUNSETIFF, request)
		tap = os.NewFile(uintptr(fd), "sim0")
		return err
	}))
	t.Cleanup(func() { _ = tap.Close() })
	return host, tap
}

func attach(t *testing.T, d design) *device {
	v := &device{design: d, resetFile: filepath.Join(t.TempDir(), "reset"), random: rand.New(rand.NewPCG(1, 2))}
	v.host, v.tap = openTAP(t, 4200)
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
		_ = v.tap.SetReadDeadline(time.Now().Add(2 * time.Millisecond))
		n, err := v.tap.Read(frame)
		if err != nil && !os.IsTimeout(err) {
			return
		}
		v.mutex.Lock()
		if err != nil {
			v.pause()
		}
		var f roce.Frame
		if roce.Parse(frame[:n], &f) == roce.Accepted && f.DestQP == 17 && !v.dead {
			v.clock(n)
			v.receive(&f)
		}
		v.mutex.Unlock()
	}
}

func (v *device) pause() {
	for _, frame := range v.held {
		_, _ = v.tap.Write(frame)
	}
	v.held, v.unanswered = nil, 0
	if os.Remove(v.resetFile) == nil {
		v.state = state{}
	}
}

func (v *device) clock(bytes int) { time.Sleep(time.Duration(1+bytes/64) * v.cycle) }

func (v *device) answer(to *roce.Frame, op roce.Opcode, psn roce.PSN, syndrome roce.Syndrome, payload []byte) {
	if v.nic && syndrome == roce.ACK {
		syndrome = roce.Syndrome(min(v.receives, 4)) // the codes up to 4 are the count itself
	}
	flow := roce.Flow{SrcMAC: to.DstMAC, DstMAC: to.SrcMAC, Src: to.Dst, Dst: hostAddr}
	frame := roce.Encode(nil, &flow, &roce.Packet{
		BTH:  roce.BTH{Opcode: op, PKey: roce.DefaultPKey, DestQP: 18, PSN: psn, BECN: op == roce.CNP},
		AETH: roce.AETH{Syndrome: syndrome, MSN: v.msn}, Original: v.originals[psn], Payload: payload,
	})
	if pad := -len(payload) & 3; v.lax && pad > 0 {
		frame = frame[:len(frame)-pad]
		frame[43] &^= 0x30
		binary.BigEndian.PutUint16(frame[16:], uint16(len(frame)-14))
		binary.BigEndian.PutUint16(frame[38:], uint16(len(frame)-34))
		binary.LittleEndian.PutUint32(frame[len(frame)-4:], roce.ICRC(frame[14:len(frame)-4], false))
	}
	v.clock(len(frame))
	switch {
	case v.unanswered > 0:
		v.held = append(v.held, frame)
	case payload == nil || v.random.Float64() >= v.responseLoss:
		_, _ = v.tap.Write(frame)
	}
}

func (v *device) receive(f *roce.Frame) {
	isRead, isAtomic := f.Opcode == roce.ReadRequest, f.Opcode.Is(roce.HasAtomicETH)
	for ; v.owed > 0; v.owed-- {
		v.answer(f, roce.Acknowledge, v.psn.Add(-v.owed), roce.ACK, nil)
	}
	v.loseIn -= min(1, len(f.Payload))
	foreign := !f.ValidICRC() || f.Opcode.Transport() != roce.RC || f.PKey != roce.DefaultPKey || f.Src != hostAddr
	switch ahead := f.PSN.Sub(v.psn); {
	case foreign && !v.lax, len(f.Payload) > 0 && v.loseIn == 0:
	case f.Opcode.Transport() == roce.UC:
		v.hung = true
	case ahead > 0:
		if !v.naked && !v.hung {
			v.answer(f, roce.Acknowledge, v.psn, roce.NAKSequence, nil)
			if v.cnpWithNAK {
				v.answer(f, roce.CNP, 0, 0, make([]byte, roce.CNPPayloadLen))
			}
		}
		v.naked = true
	case ahead < 0 && isRead:
		v.respond(f)
	case ahead < 0 && isAtomic:
		v.answer(f, roce.AtomicAcknowledge, f.PSN, roce.ACK, nil)
	case ahead < 0:
		if v.nic {
			f.PSN = v.psn.Add(-1)
		}
		v.answer(f, roce.Acknowledge, f.PSN, roce.ACK, nil)
	case v.hung:
		v.psn = v.psn.Add(1)
	default:
		if v.resources > 0 && (isRead || isAtomic) {
			v.unanswered++
		}
		if nak := v.refusal(f); nak != 0 {
			v.naked, v.dead = true, !nak.IsRNR()
			v.answer(f, roce.Acknowledge, f.PSN, nak, nil)
			return
		}
		v.execute(f)
	}
}

// refusal returns the NAK for a request with the expected PSN, or 0. A SEND has to fit one frame.
func (v *device) refusal(f *roce.Frame) roce.Syndrome {
	op, size, left, target := f.Opcode, uint64(len(f.Payload)), v.left, f.RETH
	isAtomic, ends := op.Is(roce.HasAtomicETH), op.Is(roce.EndsMessage)
	switch {
	case isAtomic:
		target = roce.RETH{Addr: f.Atomic.Addr, RKey: f.Atomic.RKey, Length: 8}
	case op.Is(roce.HasRETH):
		left = uint64(target.Length)
	}
	outside := target.Addr < deviceRegion || target.Addr+uint64(target.Length) > 2*deviceRegion
	switch {
	case op.Is(roce.StartsMessage) != (v.left == 0), v.left > 0 && !op.Is(roce.IsWrite),
		size > deviceMTU, !ends && size != deviceMTU, target.Length > 1<<31,
		op.Is(roce.IsWrite) && (ends && size != left || !ends && size >= left),
		isAtomic && (v.noAtomics || target.Addr%8 != 0), v.unanswered > v.resources:
		return roce.NAKInvalidRequest
	case !v.lax && target.Length > 0 && (target.RKey != 1 || outside):
		return roce.NAKRemoteAccess
	case op.Is(roce.IsSend) && v.receives == 0 && v.nic:
		return roce.RNRNAK
	case op.Is(roce.IsSend) && v.receives == 0:
		return roce.RNRNAK + 1
	}
	return 0
}

func (v *device) execute(f *roce.Frame) {
	v.naked = false
	v.psn = v.psn.Add(1)
	v.hung = v.lax && f.Opcode == roce.WriteOnly && len(f.Payload) == 0
	if !v.hung && (v.lax || f.Opcode.Is(roce.EndsMessage)) {
		v.msn++
	}
	switch {
	case f.Opcode == roce.ReadRequest:
		v.psn = f.PSN.Add(v.respond(f))
		return
	case f.Opcode.Is(roce.HasAtomicETH):
		v.atomic(f)
		return
	case f.Opcode.Is(roce.IsSend):
		v.receives--
	default:
		if f.Opcode == roce.WriteOnly && len(f.Payload) > 0 && f.RETH.Addr+uint64(len(f.Payload)) == v.at {
			v.executed--
		}
		if f.Opcode.Is(roce.HasRETH) {
			v.at, v.left = f.RETH.Addr, uint64(f.RETH.Length)
		}
		copy(v.memory[v.at%deviceRegion:], f.Payload)
		v.at, v.left = v.at+uint64(len(f.Payload)), v.left-uint64(len(f.Payload))
	}
	v.executed += min(1, len(f.Payload))
	if f.AckReq {
		v.asked += min(1, len(f.Payload))
	}
	if f.AckReq || v.ackEvery != 0 && v.msn%v.ackEvery == 0 {
		v.answer(f, roce.Acknowledge, f.PSN, roce.ACK, nil)
	}
}

func (v *device) atomic(f *roce.Frame) {
	word := v.memory[f.Atomic.Addr%deviceRegion:]
	original := binary.LittleEndian.Uint64(word)
	if f.Opcode == roce.FetchAdd {
		binary.LittleEndian.PutUint64(word, original+f.Atomic.SwapAdd)
	} else if original == f.Atomic.Compare {
		binary.LittleEndian.PutUint64(word, f.Atomic.SwapAdd)
	}
	if v.originals == nil {
		v.originals = map[roce.PSN]uint64{}
	}
	v.originals[f.PSN] = original
	v.executed++
	v.answer(f, roce.AtomicAcknowledge, f.PSN, roce.ACK, nil)
}

func (v *device) respond(f *roce.Frame) (frames int) {
	const mtu = deviceMTU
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
	if v.hung || v.dead || !bytes.HasPrefix(v.memory[:], want) {
		t.Fatalf("hung: %t, ended: %t, after %d frames; or the memory is not the model's", v.hung, v.dead, v.executed)
	}
}

func (v *device) change(f func(s *state)) {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	f(&v.state)
}

// count returns how many frames the device has executed.
func (v *device) count() (executed uint64) {
	v.change(func(s *state) { executed = uint64(s.executed) })
	return executed
}

func (v *device) restart() { v.change(func(s *state) { *s = state{} }) }
