package sender

import (
	"context"

	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/roce"
)

// Connector is a way of getting a stream's queue pairs. Each has a file.
type Connector interface {
	// port returns the RDMA-CM port to use where the options name none.
	port(p dta.Primitive) uint16
	// check refuses the options that the connector cannot honour.
	check(o *StreamOptions, with *Options) error
	// connect has the stream adopt at least one queue pair, or fails.
	connect(ctx context.Context, st *Stream) error
}

// Peer is the kind of program at the other end.
type Peer uint8

// The peers.
const (
	// DTA tells its region in one SEND.
	DTA Peer = iota
	// Perftest is the server of ib_write_bw or one of its kin.
	Perftest
	// CM is any program that accepts an RDMA-CM connection.
	CM
)

// PeerNames lists the names of the peers, by value.
var PeerNames = []string{DTA: "dta", Perftest: "perftest", CM: "cm"}

// Terms is what the user knows of a peer.
type Terms struct {
	// Private is the application's part of the REQ's private data.
	Private [cm.RequestPrivateLen]byte
	// Region has the fields that From does not read. Both are for CM.
	Region dta.Region
	From   RegionFrom
	// Service is roce.RC, or for Perftest also roce.UC.
	Service roce.Opcode
}

// Connector returns the handshake that the peer expects.
func (p Peer) Connector() Connector { return p.With(Terms{}) }

// With is Connector on some terms.
func (p Peer) With(t Terms) Connector {
	return [...]Connector{
		DTA:      managed{terms: t, greets: true},
		Perftest: perftestServer{service: t.Service},
		CM:       managed{terms: t},
	}[p]
}

// storePort is the port of a connector to DTA's stores.
type storePort struct{}

func (storePort) port(p dta.Primitive) uint16 { return p.Port() }

// checkOneQueuePair is for the options that name a single queue pair.
func (o *StreamOptions) checkOneQueuePair() error {
	if o.QPs > 1 || o.Primitive.Traits().Lists && o.Lists > 1 {
		return usage.Errorf("%v, %v and %v each name one queue pair; "+
			"drop %v and %v", option.Remote, option.Resume, option.LocalQPN, option.QueuePairs, option.Lists)
	}
	return nil
}
