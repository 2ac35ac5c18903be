package connect

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/roce"
)

// The messages in this file turn why a queue pair failed into the next step.

func stockAdvice() string {
	return fmt.Sprintf("DTA's stock collector takes one connection a port in its lifetime: "+
		"restart it, or use `rocegen connect` once and then %v", option.Resume)
}

// rejection is a REJ.
type rejection struct {
	cm.Rejection
	who string
}

func (r *rejection) Unwrap() error { return ErrRejected }

func (r *rejection) Error() string {
	advice := Advice(r.Reason)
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

// NotListening reports whether a connection failed because nothing listens on its port.
func NotListening(err error) bool { return rejectedFor(err, cm.InvalidService) }

// handshakeError returns why a handshake that has ended brought no connection. It
// runs on the queue pair's worker.
func (d *Dialer) handshakeError(qp *QueuePair, patience time.Duration) error {
	name := qp.Name()
	patience = patience.Round(100 * time.Millisecond)
	switch state := qp.Conn.State(); {
	case state == cm.Rejected:
		return &rejection{*qp.Conn.CM.Rejection(), name}
	case state != cm.TimedOut:
		return nil
	case d.Node.WhyDeaf() != "":
		return d.deafness(name)
	case qp.Conn.CM.Delayed():
		return fmt.Errorf("%s is %w: its host has the connect request (MRA), but the program did not accept it "+
			"in %v; raise %v if it is only slow. %s", name, ErrSilent, patience, option.Timeout, stockAdvice())
	}
	return fmt.Errorf("%s is %w: no answer to the connect request in %v; check that it runs and can reach %v, "+
		"and that UDP 4791 is open both ways (`rocegen doctor %v` tests the path). %s",
		name, ErrSilent, patience, qp.Conn.Flow.Src, qp.Conn.Flow.Dst, stockAdvice())
}

// ErrDeaf is matched, beside ErrSilent, where the cause of the silence lies on this host.
var ErrDeaf = errors.New("this host does not hand its answers to rocegen")

func (d *Dialer) deafness(name string) error {
	return fmt.Errorf("%s seems %w, as %w: %s", name, ErrSilent, ErrDeaf, d.Node.WhyDeaf())
}

// Failure returns why a queue pair is of no more use, or nil. It runs on the
// queue pair's worker.
func (qp *QueuePair) Failure() error {
	if qp.Usable() {
		return nil
	}
	d := qp.dialer
	q := qp.Conn.Requester
	name := qp.Name()
	linkStatus := qp.Worker.LinkStatus()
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
			name, ErrRefused, d.Timeout(), err)
	case errors.Is(err, rc.ErrNoProgress):
		return fmt.Errorf("%s acknowledges frames as duplicates, and its MSN shows that it has not executed them, so "+
			"they are %w; it has hung, or it expects a later PSN: reset it, and check the psn of %v",
			name, ErrUnconfirmed, option.Remote)
	case linkStatus != nil:
		return fmt.Errorf("%s went %w: %w; check the cable and `ip link`", name, ErrSilent, linkStatus)
	case d.Node.WhyDeaf() != "":
		return d.deafness(name)
	case q.Strays > 0:
		return fmt.Errorf("%s is %w about our frames, but acknowledges PSNs that we never sent; "+
			"another sender may be using the queue pair", name, ErrSilent)
	case q.AnswersProbes():
		return fmt.Errorf("%s is %w about our data for %v, and still answers a small probe; the path may not carry "+
			"frames of path MTU %d both ways (lower %v)", name, ErrSilent, d.Timeout(), q.MTU(), option.MTU)
	case q.Acked == 0:
		return fmt.Errorf("%s is %w: it acknowledged no frame in %v; the path may not carry frames of path MTU %d "+
			"(lower %v), or the queue pair is gone (connect again); %v records what was sent",
			name, ErrSilent, d.Timeout(), q.MTU(), option.MTU, option.Record)
	}
	return fmt.Errorf("%s went %w: no acknowledgement for %v; it may have died or restarted, "+
		"so check it and run again, or raise %v", name, ErrSilent, d.Timeout(), option.Timeout)
}

func nakAdvice(syndrome roce.Syndrome) string {
	switch syndrome {
	case roce.NAKRemoteAccess:
		return fmt.Sprintf("the rkey is wrong, the address lies outside the region or the region does not allow "+
			"the operation; check %v and %v, or connect again if the collector restarted",
			option.RegionLength, option.Remote)
	case roce.NAKInvalidRequest:
		return fmt.Sprintf("the collector does not grant the operation (some NICs, such as the Intel E810, have "+
			"READs and no atomics), more READs or atomics were in flight than it can hold (lower %v), "+
			"or its path MTU and ours differ (give its own as %v)", option.Outstanding, option.MTU)
	}
	return "the collector failed to carry out the request; read its log"
}

// Advice returns the likely cause of a REJ, and what to try next.
func Advice(r cm.Reason) string {
	switch r {
	case 1, 2, cm.NoResources:
		return fmt.Sprintf("the collector is out of resources; close other connections or ask for fewer with %v",
			option.QueuePairs)
	case cm.InvalidService:
		return fmt.Sprintf("nothing listens on that port; start the collector, check %v, or use %v",
			option.Port, option.Wait)
	case cm.InvalidTransport:
		return fmt.Sprintf("the port does not take reliable connections; check %v", option.Port)
	case cm.StaleConnection:
		return fmt.Sprintf("the collector still holds a connection from this queue pair number; try again or change %v",
			option.LocalQPN)
	case 12, 13, 24, 25: // the primary path's addresses, and redirections
		return "check that the collector's RDMA port has the address that you named, " +
			"and a route back to the source address"
	case 15: // the primary path's traffic class
		return fmt.Sprintf("change %v or %v", option.DSCP, option.ECN)
	case cm.InvalidMTU:
		return fmt.Sprintf("the collector's link is too small for it; lower %v", option.MTU)
	case cm.FewResources:
		return fmt.Sprintf("lower %v", option.Outstanding)
	case cm.ConsumerReject:
		return fmt.Sprintf("the collector program refused the connection; read its log, and see whether it wants %v",
			option.PrivateData)
	case 5, 11, 14, 16, 17, 18, 19, 20, 21, 22, 23, 29, 31, 32, 33, 35: // other fields of the REQ
		return fmt.Sprintf("compare the REQ with one from a NIC that the collector accepts, and use its values with %v",
			option.Profile)
	}
	return "try again, and read the collector's log if it happens again"
}
