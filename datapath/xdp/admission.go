package xdp

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/datapath"
)

// The XDP program passes the datagrams of a flow to the host, and counts them as outstanding.
// A filter on the socket, which sees only what the firewall has let through, counts them down.
// Once none is outstanding the flow is diverted. So all that went to the host is in the socket
// before the first is diverted, and no thread has to wake for a flow to become fast.

// mostFlows is the room for the flows of two rounds. Further ones stay with the host.
const mostFlows = 1 << 15

// flow is a key of the map of flows. Its value is two words: how many datagrams are outstanding,
// and whether one has been diverted.
type flow struct {
	Round uint64
	// Header is the addresses and ports as they follow each other in a frame, with zeros before them.
	Header [flowLen - 8]byte
}

const (
	headerLen     = 2*16 + 4
	headerLenIPv4 = 2*4 + 4
	flowLen       = 8 + 4 + headerLen // in whole stack slots

	flowOutstanding = 0
	flowBegun       = 4
)

// roundEnded is a bit below the number of the round, so that the program reads both at once.
const roundEnded = 1

// The keys of the map of counts, after one for the datagrams that were diverted in each parity of round.
const (
	countPassed = 2 + iota
	countHeard
	counts
)

// admission implements datapath.Admission.
type admission struct {
	program              *steeringProgram
	to                   netip.AddrPort
	round, flows, counts *ebpf.Map
}

func (m *admission) load() (err error) {
	m.round, err = ebpf.NewMap(&ebpf.MapSpec{
		Name: "rocegen_round", Type: ebpf.Array, KeySize: 4, ValueSize: 4, MaxEntries: 1,
	})
	if err != nil {
		return err
	}
	m.flows, err = ebpf.NewMap(&ebpf.MapSpec{
		Name: "rocegen_flows", Type: ebpf.Hash, KeySize: flowLen, ValueSize: 8, MaxEntries: mostFlows,
		Flags: unix.BPF_F_NO_PREALLOC,
	})
	if err != nil {
		return err
	}
	m.counts, err = ebpf.NewMap(&ebpf.MapSpec{
		Name: "rocegen_counts", Type: ebpf.PerCPUArray, KeySize: 4, ValueSize: 8, MaxEntries: counts,
	})
	return err
}

func (m *admission) unload() error {
	return errors.Join(m.round.Close(), m.flows.Close(), m.counts.Close())
}

// DivertAdmitted is Divert for the flows whose datagrams reach a socket of the host. It replaces
// the socket's filter. A program does this for one destination.
func (p *steeringProgram) DivertAdmitted(to netip.AddrPort, socket int) (datapath.Admission, error) {
	m := &p.admission
	filter, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Name: "rocegen_heard", Type: ebpf.SocketFilter, License: "MIT", Instructions: m.assembleFilter(to.Addr().Is4()),
	})
	if err == nil {
		defer filter.Close() // the socket keeps it
		err = unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_ATTACH_BPF, filter.FD())
	}
	if err == nil {
		err = p.diverted.Put(destinationOf(to), uint8(onceAdmitted))
	}
	if err != nil {
		return nil, fmt.Errorf("have the firewall judge the datagrams for %v: %w", to, err)
	}
	m.program = p
	m.to = to
	return m, nil
}

func (m *admission) End(round uint32) error {
	// The flows of the round that ends stay, for datagrams that are on their way through the host.
	var stale []flow
	var key flow
	for err := m.flows.NextKey(nil, &key); err == nil; err = m.flows.NextKey(key, &key) {
		if key.Round != uint64(round) {
			stale = append(stale, key)
		}
	}
	for _, key := range stale {
		_ = m.flows.Delete(key) // it cannot fail for a key that is there
	}
	return m.round.Put(uint32(0), round<<1|roundEnded)
}

func (m *admission) Begin(round uint32) error { return m.round.Put(uint32(0), round<<1) }

func (m *admission) count(key uint32) (sum uint64) {
	var byCPU []uint64
	_ = m.counts.Lookup(key, &byCPU) // an array has every key
	for _, n := range byCPU {
		sum += n
	}
	return sum
}

func (m *admission) Diverted(round uint32) uint64 { return m.count(round % 2) }

func (m *admission) Passed() (passed, heard uint64) { return m.count(countPassed), m.count(countHeard) }

func (m *admission) Close() { m.program.Restore(m.to) }

// increment adds one to the count whose key is in R2.
func (a *assembler) increment(counts *ebpf.Map, otherwise string) {
	a.store(indexKey, asm.R2)
	a.lookUp(counts, indexKey)
	a.emit(
		asm.JEq.Imm(asm.R0, 0, otherwise),
		asm.LoadMem(asm.R1, asm.R0, 0, asm.DWord),
		asm.Add.Imm(asm.R1, 1),
		asm.StoreMem(asm.R0, 0, asm.R1, asm.DWord),
	)
}

// startFlowKey leaves the key of a flow with the present round and a header of zeros.
func (a *assembler) startFlowKey(m *admission, otherwise string) {
	a.clear(flowKey, flowLen)
	a.lookUp(m.round, flowKey)
	a.emit(
		asm.JEq.Imm(asm.R0, 0, otherwise),
		asm.LoadMem(asm.R2, asm.R0, 0, asm.Word),
		asm.StoreMem(asm.RFP, roundState, asm.R2, asm.DWord),
		asm.RSh.Imm(asm.R2, 1),
		asm.StoreMem(asm.RFP, flowKey, asm.R2, asm.DWord),
	)
}

// markIfAdmitted goes to "mark", with a datapath.Mark in its register, or else to "pass".
func (a *assembler) markIfAdmitted(m *admission) {
	const portsLen = 4
	a.startFlowKey(m, "pass")
	copyHeader := func(n int16) {
		a.emit(asm.Mov.Imm(asm.R2, 0))
		a.copyWord(portsLen-n, flowKey+flowLen-n-4)
		a.copySlots(portsLen-n+4, flowKey+flowLen-n+4, n-4)
	}
	copyHeader(headerLenIPv4)
	a.emit(asm.JEq.Imm(family, unix.AF_INET, a.own("flow")))
	copyHeader(headerLen)
	a.label(a.own("flow"))
	a.lookUp(m.flows, flowKey)
	a.emit(
		asm.JEq.Imm(asm.R0, 0, a.own("new flow")),
		asm.LoadMem(asm.R2, asm.R0, flowOutstanding, asm.Word),
		asm.JSGT.Imm32(asm.R2, 0, a.own("outstanding")),

		asm.Mov.Imm(mark, int32(datapath.MarkAdmitted)),
		asm.LoadMem(asm.R2, asm.R0, flowBegun, asm.Word),
		asm.JNE.Imm(asm.R2, 0, a.own("begun")),
		asm.LoadMem(asm.R2, asm.RFP, roundState, asm.DWord),
		asm.JSet.Imm(asm.R2, roundEnded, a.own("outstanding")),
		asm.StoreImm(asm.R0, flowBegun, 1, asm.Word),
		asm.Or.Imm(mark, int32(datapath.MarkFirst)),
		asm.LoadMem(asm.R2, asm.RFP, flowKey, asm.DWord).WithSymbol(a.own("begun")),
		asm.And.Imm(asm.R2, 1),
		asm.Mov.Reg(asm.R3, asm.R2),
		asm.Mul.Imm(asm.R3, int32(datapath.MarkOddRound)),
		asm.Or.Reg(mark, asm.R3),
	)
	a.increment(m.counts, "pass")
	a.emit(
		asm.Ja.Label("mark"),

		asm.Mov.Imm(asm.R1, 1).WithSymbol(a.own("outstanding")),
		asm.StoreXAdd(asm.R0, asm.R1, asm.Word),
		asm.Ja.Label(a.own("to the host")),

		asm.Mov.Imm(asm.R2, 1).WithSymbol(a.own("new flow")), // outstanding, and not begun
		asm.StoreMem(asm.RFP, flowValue, asm.R2, asm.DWord),
		asm.LoadMapPtr(asm.R1, m.flows.FD()),
		asm.Mov.Reg(asm.R2, asm.RFP),
		asm.Add.Imm(asm.R2, flowKey),
		asm.Mov.Reg(asm.R3, asm.RFP),
		asm.Add.Imm(asm.R3, flowValue),
		asm.Mov.Imm(asm.R4, unix.BPF_NOEXIST),
		asm.FnMapUpdateElem.Call(),
		asm.JNE.Imm(asm.R0, 0, "pass"), // the filter will not know it either

		asm.Mov.Imm(asm.R2, countPassed).WithSymbol(a.own("to the host")),
	)
	a.increment(m.counts, "pass")
	a.emit(asm.Ja.Label("pass"))
}

// assembleFilter writes the socket's filter, which keeps every datagram.
func (m *admission) assembleFilter(ipv4 bool) asm.Instructions {
	offset, length := int32(8), int32(headerLen)
	if ipv4 {
		offset, length = 12, headerLenIPv4
	}
	var a assembler
	a.emit(asm.Mov.Reg(metadata, asm.R1))
	a.startFlowKey(m, "keep")
	a.emit(
		asm.Mov.Reg(asm.R1, metadata),
		asm.Mov.Imm(asm.R2, offset),
		asm.Mov.Reg(asm.R3, asm.RFP),
		asm.Add.Imm(asm.R3, flowKey+flowLen-length),
		asm.Mov.Imm(asm.R4, length),
		asm.Mov.Imm(asm.R5, unix.BPF_HDR_START_NET),
		asm.FnSkbLoadBytesRelative.Call(), // a failure leaves zeros, which are no flow
	)
	a.lookUp(m.flows, flowKey)
	a.emit(
		asm.JNE.Imm(asm.R0, 0, "heard"),
		asm.LoadMem(asm.R2, asm.RFP, flowKey, asm.DWord), // the round may have ended meanwhile
		asm.Sub.Imm32(asm.R2, 1),
		asm.StoreMem(asm.RFP, flowKey, asm.R2, asm.DWord),
	)
	a.lookUp(m.flows, flowKey)
	a.emit(
		asm.JEq.Imm(asm.R0, 0, "keep"),
		asm.Mov.Imm(asm.R1, -1).WithSymbol("heard"),
		asm.StoreXAdd(asm.R0, asm.R1, asm.Word),
		asm.Mov.Imm(asm.R2, countHeard),
	)
	a.increment(m.counts, "keep")
	a.emit(asm.Mov.Imm(asm.R0, 1<<16).WithSymbol("keep"), asm.Return())
	return a.Instructions
}
