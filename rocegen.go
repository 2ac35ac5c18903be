// Package rocegen sends DTA telemetry and plain RDMA operations over RoCEv2, and
// collects them. The rocegen command is built on it.
//
// [Send] does what `rocegen send` does: it connects to a collector, sends a [Load]
// and returns a [Summary]. [Dial] returns a [Sender] that also takes reports and
// WRITEs of the program's own, and [Connect] leaves a connection open for later.
// [StartCollector] starts a [Collector], and [OpenStore] reads what one has stored.
//
// A run is described by the types of package scenario, each of which has an alias here.
//
// On a real interface a sender and a collector need the privileges of the command.
// On a [Network] they need none, and still exchange real frames.
package rocegen

import (
	"net/netip"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/connect"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/host/route"
	"github.com/rocegen/rocegen/internal/sender"
	"github.com/rocegen/rocegen/internal/usage"
)

// The errors that errors.Is tells apart. An error's text names the cause and
// what to try next, naming the options that bear on it.
var (
	// ErrInvalid is a wrong option or report, or a call after Close.
	ErrInvalid = usage.Err
	// ErrPermission is a missing capability or too low a limit.
	ErrPermission = datapath.ErrPermission
	// ErrUnreachable is no route to the collector, or no answer to ARP.
	ErrUnreachable = route.ErrUnreachable
	// ErrRejected is a REJ, as when nothing listens on the port.
	ErrRejected = connect.ErrRejected
	// ErrSilent is no answer within the time-out.
	ErrSilent = connect.ErrSilent
	// ErrUnsuitable is a collector that cannot take what the options ask for.
	ErrUnsuitable = connect.ErrUnsuitable
	// ErrDisconnected is a DREQ from the collector.
	ErrDisconnected = connect.ErrDisconnected
	// ErrRefused is a fatal NAK.
	ErrRefused = connect.ErrRefused
	// ErrUnconfirmed is frames that may or may not have arrived when a run was stopped.
	ErrUnconfirmed = connect.ErrUnconfirmed
	// ErrUnverified is a run that was stopped before all that it wrote could be compared.
	ErrUnverified = sender.ErrUnverified
	// ErrStalled is a ring whose head has stood still for the time-out.
	ErrStalled = sender.ErrStalled
	// ErrDifferent is a verification that found other bytes than were sent.
	ErrDifferent = sender.ErrDifferent
)

// FlowKey returns the key that an Input, Traffic and `rocegen query` give one direction of
// a flow: the IEEE CRC-32 of source, destination, source port, destination port and
// protocol, big-endian. An IPv4-mapped address counts as IPv4.
func FlowKey(source, destination netip.AddrPort, protocol uint8) uint32 {
	unmapped := func(end netip.AddrPort) netip.AddrPort { return netip.AddrPortFrom(end.Addr().Unmap(), end.Port()) }
	flow := dta.Flow{Src: unmapped(source), Dst: unmapped(destination), Protocol: protocol}
	return flow.Key()
}
