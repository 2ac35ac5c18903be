package sender

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/connect"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/roce"
)

// The messages in this file turn why a queue pair failed into the next step.

const stockAdvice = "DTA's stock collector takes one connection a port in its lifetime: " +
	"restart it, or use `rocegen connect` once and then Options.Resume"

// rejection is a REJ.
type rejection struct {
	cm.Rejection
	who string
}

func (r *rejection) Unwrap() error { return ErrRejected }

func (r *rejection) Error() string {
	advice := connect.Advice(r.Reason)
	said := ""
	if listIsBusy(r) {
		advice = "another sender is writing to that list, and a list takes one at a time; " +
			"stop that sender, or use other lists"
	} else if private := trimPadding(r.Private[:]); len(private) > 0 {
		said = ", with the private data " + showData(private)
	}
	return fmt.Sprintf("%s %v the connection: %v%s; %s", r.who, ErrRejected, r.Reason, said, advice)
}

func listIsBusy(err error) bool {
	var rejected *rejection
	return errors.As(err, &rejected) && bytes.HasPrefix(rejected.Private[:], []byte(dta.ListBusy))
}

// rejectedFor reports whether err is a REJ with one of the reasons.
func rejectedFor(err error, reasons ...cm.Reason) bool {
	var rejected *rejection
	return errors.As(err, &rejected) && slices.Contains(reasons, rejected.Reason)
}

// handshakeError returns why a handshake that has ended brought no connection. It
// runs on the queue pair's worker.
func (s *Sender) handshakeError(qp *queuePair, patience time.Duration) error {
	name := s.name(qp.port)
	patience = patience.Round(100 * time.Millisecond)
	switch state := qp.conn.State(); {
	case state == cm.Rejected:
		return &rejection{*qp.conn.CM.Rejection(), name}
	case state != cm.TimedOut:
		return nil
	case qp.conn.CM.Delayed():
		return fmt.Errorf("%s is %w: its host has the connect request (MRA), but the program did not accept it "+
			"in %v; raise %v if it is only slow. %s", name, ErrSilent, patience, option.Timeout, stockAdvice)
	}
	return fmt.Errorf("%s is %w: no answer to the connect request in %v; check that it runs and can reach %v, "+
		"and that UDP 4791 is open both ways (`rocegen doctor %v` tests the path). %s",
		name, ErrSilent, patience, qp.conn.Flow.Src, qp.conn.Flow.Dst, stockAdvice)
}

// failure returns why a queue pair is of no more use, or nil. It runs on the
// queue pair's worker.
func (s *Sender) failure(qp *queuePair) error {
	if qp.usable() {
		return nil
	}
	q := qp.conn.Requester
	name := s.name(qp.port)
	linkStatus := qp.worker.LinkStatus()
	var nak *rc.NAKError
	switch err := q.Err(); {
	case err == nil && q.Overtaken > 0:
		return fmt.Errorf("%s acknowledges PSNs that we never sent, so another sender is using the queue pair, "+
			"and frames that seemed acknowledged are %w; give each sender a connection of its own",
			name, ErrUnconfirmed)
	case err == nil:
		return fmt.Errorf("%s %w (DREQ); it may be stopping or at its limit of connections: "+
			"read its log and run again", name, ErrDisconnected)
	case errors.As(err, &nak):
		return fmt.Errorf("%s %w: %w; %s", name, ErrRefused, err, nakAdvice(nak.Syndrome))
	case errors.Is(err, rc.ErrNotReady):
		return fmt.Errorf("%s %w for %v with RNR NAKs: %w; SENDs and immediate data need one, so use plain WRITEs",
			name, ErrRefused, s.timeout(), err)
	case linkStatus != nil:
		return fmt.Errorf("%s went %w: %w; check the cable and `ip link`", name, ErrSilent, linkStatus)
	case q.Strays > 0:
		return fmt.Errorf("%s is %w about our frames, but acknowledges PSNs that we never sent; "+
			"another sender may be using the queue pair", name, ErrSilent)
	case q.Acked == 0:
		return fmt.Errorf("%s is %w: it acknowledged no frame in %v; the path may not carry frames of path MTU %d "+
			"(lower %v), or the queue pair is gone (connect again); %v records what was sent",
			name, ErrSilent, s.timeout(), q.MTU(), option.MTU, option.Record)
	}
	return fmt.Errorf("%s went %w: no acknowledgement for %v; it may have died or restarted, "+
		"so check it and run again, or raise %v", name, ErrSilent, s.timeout(), option.Timeout)
}

func nakAdvice(syndrome roce.Syndrome) string {
	switch syndrome {
	case roce.NAKRemoteAccess:
		return "the rkey is wrong, the address lies outside the region or the region does not allow the operation; " +
			"check Options.RegionLength and Options.Remote, or connect again if the collector restarted"
	case roce.NAKInvalidRequest:
		return "the collector does not grant the operation (some NICs, such as the Intel E810, have READs and no " +
			"atomics), more READs or atomics were in flight than it can hold (lower Options.Outstanding), " +
			"or its path MTU and ours differ (give its own as Link.MTU)"
	}
	return "the collector failed to carry out the request; read its log"
}
