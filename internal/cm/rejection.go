package cm

import "fmt"

// Offsets in the body of a REJ.
const (
	rejRejected = 8
	rejReason   = 10
	rejPrivate  = 84
)

// Rejection is the body of a REJ.
type Rejection struct {
	Rejected uint8 // 0 for a REQ, 1 for a REP, 2 for neither
	Reason   Reason
	Private  [148]byte
}

func (r *Rejection) encode(b []byte) {
	b[rejRejected] = r.Rejected << 6
	be.PutUint16(b[rejReason:], uint16(r.Reason))
	copy(b[rejPrivate:], r.Private[:])
}

func (r *Rejection) decode(b []byte) {
	*r = Rejection{b[rejRejected] >> 6, Reason(be.Uint16(b[rejReason:])), [148]byte(b[rejPrivate:])}
}

// Reason says why a connection was rejected.
type Reason uint16

// The reasons that rocegen sends or acts on.
const (
	NoResources      Reason = 3
	InvalidService   Reason = 8
	InvalidTransport Reason = 9
	StaleConnection  Reason = 10
	InvalidMTU       Reason = 26
	FewResources     Reason = 27
	ConsumerReject   Reason = 28
)

var reasons = [...]string{
	1:  "no queue pair available",
	2:  "no end-to-end context available",
	3:  "no resources available",
	4:  "time-out",
	5:  "unsupported request",
	6:  "invalid communication ID",
	7:  "invalid communication instance",
	8:  "invalid service ID",
	9:  "invalid transport service type",
	10: "stale connection",
	11: "reliable datagram channel does not exist",
	12: "invalid primary remote GID",
	13: "invalid primary remote LID",
	14: "invalid primary service level",
	15: "invalid primary traffic class",
	16: "invalid primary hop limit",
	17: "invalid primary packet rate",
	18: "invalid alternate remote GID",
	19: "invalid alternate remote LID",
	20: "invalid alternate service level",
	21: "invalid alternate traffic class",
	22: "invalid alternate hop limit",
	23: "invalid alternate packet rate",
	24: "port and CM redirection",
	25: "port redirection",
	26: "invalid path MTU",
	27: "insufficient responder resources",
	28: "rejected by the application",
	29: "RNR retry count rejected",
	30: "duplicate local communication ID",
	31: "unsupported class version",
	32: "invalid primary flow label",
	33: "invalid alternate flow label",
	35: "vendor option not supported",
}

func (r Reason) known() bool { return int(r) < len(reasons) && reasons[r] != "" }

// String returns a text such as "REJ 8 (invalid service ID)".
func (r Reason) String() string {
	if !r.known() {
		return fmt.Sprintf("REJ %d (unknown reason)", uint16(r))
	}
	return fmt.Sprintf("REJ %d (%s)", uint16(r), reasons[r])
}
