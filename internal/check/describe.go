package check

import (
	"fmt"
	"strings"

	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/roce"
)

// This file says what answers mean, and puts frames into the words of the evidence.

func (a *answer) isACK() bool { return a.Opcode == roce.Acknowledge && a.AETH.Syndrome.IsACK() }

// fatal reports whether the answer is a NAK that ends the queue pair.
func (a *answer) fatal() bool {
	return a.Opcode.Is(roce.HasAETH) && a.AETH.Syndrome > roce.NAKSequence
}

// refuses reports whether the answer is a way to say that an operation is not granted.
func (a *answer) refuses() bool {
	return a.fatal() && (a.AETH.Syndrome == roce.NAKInvalidRequest || a.AETH.Syndrome == roce.NAKRemoteAccess)
}

// completes reports whether the answer is of the kind that a request gets when it is executed.
func (a *answer) completes(request roce.Opcode) bool {
	switch {
	case request == roce.ReadRequest:
		return a.Opcode.Is(roce.IsResponse) && a.Opcode.Is(roce.HasPayload)
	case request.Is(roce.HasAtomicETH):
		return a.Opcode == roce.AtomicAcknowledge
	}
	return a.isACK()
}

func answerTo(request roce.Opcode) string {
	switch {
	case request == roce.ReadRequest:
		return "READ response"
	case request.Is(roce.HasAtomicETH):
		return "atomic ACK"
	}
	return "ACK"
}

func opcodeName(op roce.Opcode) string {
	return strings.Replace(strings.TrimPrefix(op.String(), "RC_"), "RDMA_", "", 1)
}

func (a *answer) describe() string {
	switch {
	case a.message != nil:
		return describeMessage(a.message)
	case a.Opcode == roce.CNP:
		return "CNP"
	case a.isACK():
		return fmt.Sprintf("ACK with PSN %d, MSN %d", a.PSN, a.AETH.MSN)
	case a.Opcode == roce.Acknowledge:
		return fmt.Sprintf("%v with PSN %d", a.AETH.Syndrome, a.PSN)
	case a.Opcode == roce.AtomicAcknowledge:
		return fmt.Sprintf("atomic ACK with PSN %d, earlier value %#x", a.PSN, a.Original)
	}
	return fmt.Sprintf("%s with PSN %d, %d bytes", opcodeName(a.Opcode), a.PSN, len(a.Payload))
}

func (r *request) describe() string {
	words := []string{fmt.Sprintf("%s to QPN %#x with PSN %d", opcodeName(r.Opcode), r.DestQP, r.PSN)}
	add := func(applies bool, format string, args ...any) {
		if applies {
			words = append(words, fmt.Sprintf(format, args...))
		}
	}
	add(r.Opcode.Is(roce.HasRETH), "address %#x, rkey %#x, length %d", r.RETH.Addr, r.RETH.RKey, r.RETH.Length)
	add(r.Opcode.Is(roce.HasAtomicETH), "address %#x, operand %#x", r.Atomic.Addr, r.Atomic.SwapAdd)
	add(r.Opcode == roce.CompareSwap, "compare %#x", r.Atomic.Compare)
	add(r.Opcode.Is(roce.HasPayload), "%d bytes", len(r.Payload))
	add(r.AckReq, "AckReq")
	add(r.PKey != roce.DefaultPKey, "P_Key %#x", r.PKey)
	add(r.version != 0, "version %d", r.version)
	add(r.source.IsValid(), "from %v", r.source)
	add(r.badICRC, "a wrong ICRC")
	add(r.marked, "an ECN mark")
	return strings.Join(words, ", ")
}

func describeMessage(m *cm.Message) string {
	switch m.Type {
	case cm.REQ:
		port, _ := m.Request.Service.Port()
		return fmt.Sprintf("REQ with ID %#x to port %d from QPN %#x", m.LocalID, port, m.Request.QPN)
	case cm.REP:
		return fmt.Sprintf("REP with ID %#x from QPN %#x", m.LocalID, m.Reply.QPN)
	case cm.REJ:
		return m.Rejection.Reason.String()
	}
	return fmt.Sprintf("%v with ID %#x", m.Type, m.LocalID)
}
