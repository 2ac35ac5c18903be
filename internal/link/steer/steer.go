// Package steer owns the XDP program and its attachment. The program sends the
// RoCEv2 frames that a Port has claimed to the AF_XDP socket of the queue on
// which they arrive, and passes everything else to the host.
//
// It is assembled in Go, so building needs no C compiler. It hangs on a bpf_link
// that is never pinned, so the kernel detaches it when the process ends, however
// it ends; and a bpf_link never replaces another program.
package steer

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/host/nic"
	"github.com/rocegen/rocegen/internal/link/claim"
)

// Values of the address map: which frames for the address are ours.
const (
	claimedOnly = 0
	everything  = 1
)

const mostClaims = 1 << 15

// Program is a loaded XDP program with its maps. It implements hub.Filter.
type Program struct {
	own                        []netip.Addr
	addresses, claims, sockets *ebpf.Map
	program                    *ebpf.Program
	link                       link.Link
}

// Load loads a program for frames to the given addresses. With fragments it
// accepts frames that span buffers, which takes Linux 5.18.
func Load(addresses []netip.Addr, queues int, fragments bool) (*Program, error) {
	p := &Program{own: addresses}
	if err := p.load(queues, fragments); err != nil {
		_ = p.Close()
		if errors.Is(err, unix.EPERM) {
			return nil, fmt.Errorf("%w: loading the XDP program takes CAP_BPF and CAP_NET_ADMIN; "+
				"run as root, or use Link.Backend packet", datapath.ErrPermission)
		}
		return nil, fmt.Errorf("load the XDP program: %w; Link.Backend packet needs none", err)
	}
	return p, nil
}

func (p *Program) load(queues int, fragments bool) (err error) {
	p.addresses, err = ebpf.NewMap(&ebpf.MapSpec{
		Name: "rocegen_addrs", Type: ebpf.Hash, KeySize: 16, ValueSize: 4, MaxEntries: uint32(max(1, len(p.own))),
	})
	if err != nil {
		return err
	}
	p.claims, err = ebpf.NewMap(&ebpf.MapSpec{
		Name: "rocegen_claims", Type: ebpf.Hash, KeySize: 8, ValueSize: 1, MaxEntries: mostClaims,
		Flags: unix.BPF_F_NO_PREALLOC,
	})
	if err != nil {
		return err
	}
	p.sockets, err = ebpf.NewMap(&ebpf.MapSpec{
		Name: "rocegen_socks", Type: ebpf.XSKMap, KeySize: 4, ValueSize: 4, MaxEntries: uint32(queues),
	})
	if err != nil {
		return err
	}
	if err := p.setAddresses(claimedOnly); err != nil {
		return err
	}
	spec := &ebpf.ProgramSpec{
		Name: "rocegen", Type: ebpf.XDP, AttachType: ebpf.AttachXDP, License: "MIT",
		Instructions: assemble(p.addresses, p.claims, p.sockets),
	}
	if fragments {
		spec.Flags = unix.BPF_F_XDP_HAS_FRAGS
	}
	p.program, err = ebpf.NewProgram(spec)
	return err
}

func (p *Program) setAddresses(scope uint32) error {
	for _, addr := range p.own {
		if err := p.addresses.Put(addr.As16(), scope); err != nil {
			return err
		}
	}
	return nil
}

// Attach puts the program on the interface's XDP hook.
func (p *Program) Attach(iface *nic.Interface) (err error) {
	// The hook of a process that has just been killed takes a moment to come free.
	const tries, pause = 15, 20 * time.Millisecond
	for range tries {
		p.link, err = link.AttachXDP(link.XDPOptions{Program: p.program, Interface: iface.Index})
		if !errors.Is(err, unix.EBUSY) && !errors.Is(err, unix.EEXIST) {
			break
		}
		time.Sleep(pause)
	}
	const largestPlainMTU = 1500
	switch {
	case err == nil:
		return nil
	case errors.Is(err, unix.EBUSY) || errors.Is(err, unix.EEXIST):
		return fmt.Errorf("the XDP hook of %s is %w by %s; stop its owner, or use Link.Backend packet",
			iface.Name, datapath.ErrBusy, Occupant(iface.Index))
	case errors.Is(err, unix.EPERM):
		return fmt.Errorf("%w: attaching to %s takes CAP_NET_ADMIN; run as root, or use Link.Backend packet",
			datapath.ErrPermission, iface.Name)
	case iface.MTU > largestPlainMTU:
		return fmt.Errorf("attach the XDP program to %s: %w; driver %s may not take XDP at MTU %d: "+
			"lower it with `ip link set %[1]s mtu 1500`, or use Link.Backend packet",
			iface.Name, err, iface.Driver, iface.MTU)
	}
	return fmt.Errorf("attach the XDP program to %s (driver %s): %w; Link.Backend packet needs none",
		iface.Name, iface.Driver, err)
}

// Occupant names the XDP program on an interface, as far as the caller may know.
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
func (p *Program) Register(queue, fd int) error {
	if err := p.sockets.Put(uint32(queue), uint32(fd)); err != nil {
		return fmt.Errorf("register the socket of queue %d with the XDP program: %w", queue, err)
	}
	return nil
}

// Claim makes the program redirect the frames of c.
func (p *Program) Claim(c datapath.Claim) (err error) {
	if c == datapath.ClaimRest() {
		err = p.setAddresses(everything)
	} else {
		err = p.claims.Put(claim.Key(c).Code(), uint8(1))
	}
	if err != nil {
		return fmt.Errorf("update the XDP program's claims: %w", err)
	}
	return nil
}

// Release undoes Claim.
func (p *Program) Release(c datapath.Claim) {
	// Neither can fail for a key that is there.
	if c == datapath.ClaimRest() {
		_ = p.setAddresses(claimedOnly)
	} else {
		_ = p.claims.Delete(claim.Key(c).Code())
	}
}

// Close detaches and unloads the program.
func (p *Program) Close() (err error) {
	if p.link != nil {
		err = p.link.Close()
	}
	return errors.Join(err, p.program.Close(), p.addresses.Close(), p.claims.Close(), p.sockets.Close())
}
