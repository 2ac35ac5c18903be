package reporter

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/usage"
)

// afterInterrupted is the longest wait once the context has ended.
const afterInterrupted = time.Second

// listenForAnswers opens a socket of the host, whichever way the reports leave.
func listenForAnswers(own netip.Addr) (*net.UDPConn, error) {
	conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(own, dta.GapPort)))
	switch {
	case errors.Is(err, unix.EADDRNOTAVAIL):
		return nil, usage.Errorf("--retransmit reads the translator's answers through the host, "+
			"which does not own %v; give --src-ip an address of the host, or drop --retransmit", own)
	case err != nil:
		return nil, fmt.Errorf("%w; the translator's answers go to that port, "+
			"so each reporter with --retransmit needs its own --src-ip", err)
	}
	return conn, nil
}

// confirm joins the confirmer to the wire and the clock, until it is done with a batch.
func (r *Reporter) confirm(ctx context.Context, batch []Datagram) error {
	c := r.confirmer
	c.Offer(clock.Now(), batch)
	defer r.publish()
	for !c.Idle() {
		r.publish()
		if ctx.Err() != nil {
			c.Hurry(afterInterrupted)
		}
		due, err := c.Turn(clock.Now())
		if err != nil {
			return fmt.Errorf("the translator at %v %w", r.to, err)
		}
		if _, err := r.wire.write(ctx, due); err != nil {
			return err
		}
		if err := r.wire.drain(ctx); err != nil {
			return err
		}
		r.hear()
	}
	return nil
}

// hear waits for one answer, or for the confirmer's next turn. It takes an answer from any
// address, since a switch answers in the collector's name or its own.
func (r *Reporter) hear() {
	// A read whose deadline has passed would leave an answer that is already there.
	const atLeast = time.Millisecond
	var b [64]byte
	wait := max(atLeast, r.confirmer.Wake().Sub(clock.Now()))
	_ = r.answers.SetReadDeadline(time.Now().Add(wait)) // the socket is open
	if n, err := r.answers.Read(b[:]); err == nil {
		r.confirmer.Hear(clock.Now(), b[:n])
	}
}

// publish shows the confirmer's counts to Summary.
func (r *Reporter) publish() {
	ledger := r.confirmer.Ledger
	if before := r.ledger.Swap(&ledger); ledger.Unproven && !before.Unproven {
		r.options.Notice(fmt.Sprintf("the translator at %v answers with DTA's eight bits alone, which cannot prove "+
			"delivery: a late datagram, a restart or a rejected report may go unnoticed", r.to))
	}
}
