package reporter

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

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

// confirm sends a batch's reports again until the translator has them all.
//
// A translator acknowledges nothing, and 256 lost reports in a row look like none.
// But it answers any report out of sequence with its last good number, so the
// batch's last report is sent twice, and no new one goes out until that number is
// the batch's last.
func (r *Reporter) confirm(ctx context.Context, batch []datagram) error {
	const (
		askEvery = 20 * time.Millisecond
		// quiet is how long the answers to one gap are given to come in.
		quiet = time.Millisecond
	)
	patience := r.options.Timeout
	for moved := time.Now(); ; {
		if _, err := r.wire.write(ctx, batch[len(batch)-1:]); err != nil {
			return err
		}
		if err := r.wire.drain(ctx); err != nil {
			return err
		}
		var answered bool
		for wait := askEvery; ; wait = quiet {
			lastGood, ok := r.awaitAnswer(wait)
			if !ok {
				break
			}
			taken := int(lastGood - uint8(r.confirmed.Load()))
			if taken > len(batch) {
				break // an old answer, or a translator that has lost count
			}
			answered = true
			batch = batch[taken:]
			if taken > 0 {
				r.confirmed.Add(uint64(taken))
				moved = time.Now()
			}
			if len(batch) == 0 {
				return nil
			}
		}
		if ctx.Err() != nil {
			patience = min(patience, afterInterrupted)
		}
		if time.Since(moved) > patience {
			return fmt.Errorf("the translator at %v has confirmed no report for %v, and %d are unconfirmed; "+
				"check that it runs, has not restarted, has its collector, and can reach UDP port %d here",
				r.to, patience, len(batch), dta.GapPort)
		}
		if answered {
			r.resent.Add(uint64(len(batch)))
			if _, err := r.wire.write(ctx, batch); err != nil {
				return err
			}
		}
	}
}

// awaitAnswer takes an answer from any address, since a switch answers in the
// collector's name or its own.
func (r *Reporter) awaitAnswer(wait time.Duration) (lastGood uint8, ok bool) {
	var b [64]byte
	_ = r.answers.SetReadDeadline(time.Now().Add(wait)) // the socket is open
	for !ok {
		n, err := r.answers.Read(b[:])
		if err != nil {
			return 0, false
		}
		lastGood, ok = dta.ParseGap(b[:n])
	}
	return lastGood, true
}
