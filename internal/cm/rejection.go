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

const (
	adviceBusy = "the collector is out of resources; close other connections or ask for fewer with " +
		"Options.QueuePairs"
	adviceAddress = "check that the collector's RDMA port has the address that you named, " +
		"and a route back to the source address"
	adviceProfile = "compare the REQ with one from a NIC that the collector accepts, " +
		"and use its values with Options.Profile"
	adviceRetry = "try again, and read the collector's log if it happens again"
)

var reasons = [...]struct{ name, advice string }{
	1: {"no queue pair available", adviceBusy},
	2: {"no end-to-end context available", adviceBusy},
	3: {"no resources available", adviceBusy},
	4: {"time-out", adviceRetry},
	5: {"unsupported request", adviceProfile},
	6: {"invalid communication ID", adviceRetry},
	7: {"invalid communication instance", adviceRetry},
	8: {"invalid service ID",
		"nothing listens on that port; start the collector, check Options.Port, or use Options.Wait"},
	9: {"invalid transport service type", "the port does not take reliable connections; check Options.Port"},
	10: {"stale connection",
		"the collector still holds a connection from this queue pair number; try again or change Options.LocalQPN"},
	11: {"reliable datagram channel does not exist", adviceProfile},
	12: {"invalid primary remote GID", adviceAddress},
	13: {"invalid primary remote LID", adviceAddress},
	14: {"invalid primary service level", adviceProfile},
	15: {"invalid primary traffic class", "change Link.DSCP or Link.ECN"},
	16: {"invalid primary hop limit", adviceProfile},
	17: {"invalid primary packet rate", adviceProfile},
	18: {"invalid alternate remote GID", adviceProfile},
	19: {"invalid alternate remote LID", adviceProfile},
	20: {"invalid alternate service level", adviceProfile},
	21: {"invalid alternate traffic class", adviceProfile},
	22: {"invalid alternate hop limit", adviceProfile},
	23: {"invalid alternate packet rate", adviceProfile},
	24: {"port and CM redirection", adviceAddress},
	25: {"port redirection", adviceAddress},
	26: {"invalid path MTU", "the collector's link is too small for it; lower Link.MTU"},
	27: {"insufficient responder resources", "lower Options.Outstanding"},
	28: {"rejected by the application",
		"the collector program refused the connection; read its log, and see whether it wants Options.PrivateData"},
	29: {"RNR retry count rejected", adviceProfile},
	30: {"duplicate local communication ID", adviceRetry},
	31: {"unsupported class version", adviceProfile},
	32: {"invalid primary flow label", adviceProfile},
	33: {"invalid alternate flow label", adviceProfile},
	35: {"vendor option not supported", adviceProfile},
}

func (r Reason) known() bool { return int(r) < len(reasons) && reasons[r].name != "" }

// String returns a text such as "REJ 8 (invalid service ID)".
func (r Reason) String() string {
	if !r.known() {
		return fmt.Sprintf("REJ %d (unknown reason)", uint16(r))
	}
	return fmt.Sprintf("REJ %d (%s)", uint16(r), reasons[r].name)
}

// Advice returns the likely cause and what to try next.
func (r Reason) Advice() string {
	if !r.known() {
		return adviceRetry
	}
	return reasons[r].advice
}
