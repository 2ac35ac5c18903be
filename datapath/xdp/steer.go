package xdp

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/host/nic"
)

// This file has the XDP program and its attachment. The program sends the
// RoCEv2 frames that a Port has claimed to the AF_XDP socket of the queue on
// which they arrive, or to the spill ring if that queue has none. It passes everything
// else to the host.
//
// It is assembled in Go, so building needs no C compiler. It hangs on a bpf_link
// that is never pinned, so the kernel detaches it when the process ends, however
// it ends; and a bpf_link never replaces another program.

// Values of the address map: which frames for the address are ours.
const (
	claimedOnly = 0
	everything  = 1
	unlessHeard = 2 // the claimed, and the rest unless the host listens on UDP 4791
)

// Values of the map of diverted datagrams: which flows are taken from the host.
const (
	always       = 1
	onceAdmitted = 2
)

// requestBytes is the size of the ring of connect requests, which holds 10,000.
const requestBytes = 4 << 20

// claimsOfAPort is room for the most connections that a port keeps, at two claims each,
// and as many again for those that are being set up or ended.
const claimsOfAPort = 1 << 15

// laterAddresses is room for those that an open link is given.
const laterAddresses = 1024

// mostDiverted is the most destinations whose datagrams one program takes.
const mostDiverted = 8

// programConfig says which program to load.
type programConfig struct {
	// Addresses are those whose frames it looks at.
	Addresses []netip.Addr
	// Queues is the number of NIC queues, and Ports that of the link's ports.
	Queues, Ports int
	// Fragments makes it accept frames that span buffers, which takes Linux 5.18.
	Fragments bool
	// SpillBytes, if not 0, is the size of a ring for the frames of queues that have no
	// socket. That takes Linux 5.18 too. Without it, such frames go to the host.
	SpillBytes int
	// Yield makes datapath.ClaimRest leave its frames to the host for as long as a socket
	// there has UDP port 4791, as Soft-RoCE and the packet backend do.
	Yield bool
	// PassRequests leaves the frames of datapath.ClaimRequests to the host, and copies them to a ring.
	PassRequests bool
}

// steeringProgram is a loaded XDP program with its maps. It implements hub.Filter.
type steeringProgram struct {
	// Spill is nil without programConfig.SpillBytes, and Requests without programConfig.PassRequests. They are the
	// caller's to close.
	Spill, Requests *spillRing

	config                               programConfig
	addresses, claims, diverted, sockets *ebpf.Map
	scope                                uint32 // of every address
	admission                            admission
	program                              *ebpf.Program
	link                                 link.Link
}

// loadProgram loads a program.
func loadProgram(c programConfig) (*steeringProgram, error) {
	p := &steeringProgram{config: c}
	if err := p.load(); err != nil {
		p.discard()
		if errors.Is(err, unix.EACCES) {
			return nil,
				fmt.Errorf("the kernel's verifier refuses the XDP program, and may take it with CAP_PERFMON: %w", err)
		}
		if errors.Is(err, unix.EPERM) {
			return nil, fmt.Errorf("%w: loading the XDP program takes CAP_BPF and CAP_NET_ADMIN; "+
				"run as root", datapath.ErrPermission)
		}
		return nil, fmt.Errorf("load the XDP program: %w", err)
	}
	return p, nil
}

// discard closes a program that was never attached, with its rings.
func (p *steeringProgram) discard() {
	_ = p.Close()
	for _, ring := range []*spillRing{p.Spill, p.Requests} {
		if ring != nil {
			_ = ring.Close()
		}
	}
}

func (p *steeringProgram) load() (err error) {
	c := &p.config
	p.addresses, err = ebpf.NewMap(&ebpf.MapSpec{
		Name: "rocegen_addrs",
		Type: ebpf.Hash, KeySize: 16, ValueSize: 4, MaxEntries: uint32(len(c.Addresses) + laterAddresses),
	})
	if err != nil {
		return err
	}
	p.claims, err = ebpf.NewMap(&ebpf.MapSpec{
		Name: "rocegen_claims", Type: ebpf.Hash, KeySize: 8, ValueSize: 1, MaxEntries: uint32(c.Ports * claimsOfAPort),
		Flags: unix.BPF_F_NO_PREALLOC,
	})
	if err != nil {
		return err
	}
	p.diverted, err = ebpf.NewMap(&ebpf.MapSpec{
		Name: "rocegen_divert", Type: ebpf.Hash, KeySize: 4 + 16, ValueSize: 1, MaxEntries: mostDiverted,
	})
	if err != nil {
		return err
	}
	p.sockets, err = ebpf.NewMap(&ebpf.MapSpec{
		Name: "rocegen_socks", Type: ebpf.XSKMap, KeySize: 4, ValueSize: 4, MaxEntries: uint32(c.Queues),
	})
	if err != nil {
		return err
	}
	if c.SpillBytes > 0 {
		p.Spill, err = newSpillRing(c.SpillBytes)
		if err != nil {
			return err
		}
	}
	if c.PassRequests {
		p.Requests, err = newSpillRing(requestBytes)
		if err != nil {
			return err
		}
	}
	if err := errors.Join(p.admission.load(), p.setAddresses(claimedOnly)); err != nil {
		return err
	}
	spec := &ebpf.ProgramSpec{
		Name: "rocegen", Type: ebpf.XDP, AttachType: ebpf.AttachXDP, License: "MIT", Instructions: p.assemble(),
	}
	if c.Fragments {
		spec.Flags = unix.BPF_F_XDP_HAS_FRAGS
	}
	p.program, err = ebpf.NewProgram(spec)
	return err
}

// AddAddress implements hub.AddressFilter.
func (p *steeringProgram) AddAddress(addr netip.Addr) error {
	if err := p.addresses.Put(addr.As16(), p.scope); err != nil {
		return fmt.Errorf("tell the XDP program of the address %v: %w", addr, err)
	}
	p.config.Addresses = append(slices.Clip(p.config.Addresses), addr)
	return nil
}

// RemoveAddress implements hub.AddressFilter.
func (p *steeringProgram) RemoveAddress(addr netip.Addr) {
	_ = p.addresses.Delete(addr.As16()) // it cannot fail for a key that is there
	p.config.Addresses = slices.DeleteFunc(slices.Clone(p.config.Addresses),
		func(a netip.Addr) bool { return a == addr })
}

func (p *steeringProgram) setAddresses(scope uint32) error {
	p.scope = scope
	for _, addr := range p.config.Addresses {
		if err := p.addresses.Put(addr.As16(), scope); err != nil {
			return err
		}
	}
	return nil
}

// Attach puts the program on the interface's XDP hook. If the driver refuses it, the
// error gives likelyCause, as the kernel tells a bpf_link no more than an errno.
func (p *steeringProgram) Attach(iface *nic.Interface, likelyCause string) (err error) {
	// The hook of a process that has just been killed takes a moment to come free.
	const tries, pause = 15, 20 * time.Millisecond
	for range tries {
		p.link, err = link.AttachXDP(link.XDPOptions{Program: p.program, Interface: iface.Index})
		if !errors.Is(err, unix.EBUSY) && !errors.Is(err, unix.EEXIST) {
			break
		}
		time.Sleep(pause)
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, unix.EBUSY) || errors.Is(err, unix.EEXIST):
		return fmt.Errorf("the XDP hook of %s is %w by %s; stop its owner",
			iface.Name, datapath.ErrBusy, Occupant(iface.Index))
	case errors.Is(err, unix.EPERM):
		return fmt.Errorf("%w: attaching to %s takes CAP_NET_ADMIN; run as root",
			datapath.ErrPermission, iface.Name)
	}
	return fmt.Errorf("attach the XDP program to %s: %w; %s",
		iface.Name, err, likelyCause)
}

// Occupant names the XDP program on the interface with an index, as far as the caller may know.
func Occupant(index int) string {
	iface, err := nic.ByIndex(index)
	if err != nil || iface.Program == 0 {
		return "another program"
	}
	if program, err := ebpf.NewProgramFromID(ebpf.ProgramID(iface.Program)); err == nil {
		defer program.Close()
		if info, err := program.Info(); err == nil && info.Name != "" {
			return fmt.Sprintf("program %q (ID %d)", info.Name, iface.Program)
		}
	}
	return fmt.Sprintf("the program with ID %d", iface.Program)
}

// Register makes fd the AF_XDP socket that gets the frames of a queue.
func (p *steeringProgram) Register(queue, fd int) error {
	if err := p.sockets.Put(uint32(queue), uint32(fd)); err != nil {
		return fmt.Errorf("register the socket of queue %d with the XDP program: %w", queue, err)
	}
	return nil
}

// Claim makes the program redirect the frames of c.
func (p *steeringProgram) Claim(c datapath.Claim) (err error) {
	switch {
	case c != datapath.ClaimRest():
		err = p.claims.Put(c.Key(), uint8(1))
	case p.config.Yield:
		err = p.setAddresses(unlessHeard)
	default:
		err = p.setAddresses(everything)
	}
	if err != nil {
		return fmt.Errorf("update the XDP program's claims: %w", err)
	}
	return nil
}

// Release undoes Claim.
func (p *steeringProgram) Release(c datapath.Claim) {
	// Neither can fail for a key that is there.
	if c == datapath.ClaimRest() {
		_ = p.setAddresses(claimedOnly)
	} else {
		_ = p.claims.Delete(c.Key())
	}
}

// destination is a key of the map of diverted datagrams.
type destination struct {
	Port    uint32
	Address [16]byte
}

func destinationOf(to netip.AddrPort) destination {
	return destination{Port: uint32(to.Port()), Address: to.Addr().As16()}
}

// Divert makes the program redirect the UDP datagrams for an address and port. The address
// need not be one of programConfig.Addresses, and no other frame for it is touched.
func (p *steeringProgram) Divert(to netip.AddrPort) error {
	if err := p.diverted.Put(destinationOf(to), uint8(always)); err != nil {
		return fmt.Errorf("tell the XDP program of the datagrams for %v: %w", to, err)
	}
	return nil
}

// Restore undoes Divert.
func (p *steeringProgram) Restore(to netip.AddrPort) {
	_ = p.diverted.Delete(destinationOf(to)) // it cannot fail for a key that is there
}

// Close detaches and unloads the program.
func (p *steeringProgram) Close() (err error) {
	if p.link != nil {
		err = p.link.Close()
	}
	return errors.Join(err, p.program.Close(), p.addresses.Close(), p.claims.Close(), p.diverted.Close(),
		p.sockets.Close(), p.admission.unload())
}
