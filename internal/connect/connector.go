package connect

import (
	"context"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/scenario"
)

// connector is a way of getting a group's queue pairs.
type connector interface {
	// check refuses the requests that the connector cannot honour.
	check(r *Request) error
	// connect has the group adopt at least one queue pair, or fails.
	connect(ctx context.Context, g *Group) error
}

// chooseConnector settles how the queue pairs are had, and refuses what that way cannot honour.
func chooseConnector(o *scenario.Options) (connector, error) {
	discards := o.Link.Backend == scenario.Null
	handshake := !discards && len(o.Remote) == 0 && o.Resume == ""
	describesRegion := o.Region != nil || o.RegionFrom != ""
	if o.Peer == "" && describesRegion && handshake {
		o.Peer = scenario.PeerCM
	}
	perftest := o.Peer == scenario.PeerPerftest
	from, err := regionFromOf(o)
	switch {
	case err != nil:
		return nil, err
	case len(o.Remote) > 0 && o.Resume != "":
		return nil, usage.Errorf("%v and %v each name a queue pair; give one of them", option.Remote, option.Resume)
	case (perftest || o.Peer == scenario.PeerCM) && !handshake:
		return nil, usage.Errorf("%v %s needs its own handshake; drop %v, %v and %v null",
			option.Peer, o.Peer, option.Remote, option.Resume, option.Backend)
	case (o.RegionFrom != "" || len(o.PrivateData) > 0) && (!handshake || perftest):
		return nil, usage.Errorf("%v and %v are for an RDMA-CM handshake with %v cm",
			option.RegionFrom, option.PrivateData, option.Peer)
	case describesRegion && (o.Resume != "" || handshake && o.Peer != scenario.PeerCM):
		return nil, usage.Errorf("that peer tells its own region; drop %v and %v, or use %v cm",
			option.Region, option.RegionFrom, option.Peer)
	case o.Service == scenario.ServiceUC && (o.Resume != "" || handshake && !perftest):
		return nil, usage.Errorf("RDMA-CM makes only RC connections, so %v uc needs %v, or %v perftest without -R",
			option.Service, option.Remote, option.Peer)
	case discards && o.Resume != "":
		return nil, nullHearsNothing()
	case option.MakesVectors(o):
		return null{peer: new(idealPeer)}, nil
	case discards:
		return null{}, nil
	case len(o.Remote) > 0:
		return newFixed(), nil
	case o.Resume != "":
		return resumed{}, nil
	case perftest:
		return perftestServer{}, nil
	}
	return managed{from: from, advertises: o.Peer != scenario.PeerCM}, nil
}

func regionFromOf(o *scenario.Options) (from RegionFrom, err error) {
	if o.RegionFrom == "" {
		return from, nil
	}
	if from, err = ParseRegionFrom(o.RegionFrom); err != nil {
		return from, usage.Errorf("%v: %w", option.RegionFrom, err)
	}
	if o.Region == nil && (from.Addr.Width == 0 || from.RKey.Width == 0) {
		return from, usage.Errorf("%v leaves out addr or rkey; add it there, or give it with %v",
			option.RegionFrom, option.Region)
	}
	return from, nil
}

// givenRegion returns the region that the options describe, or the zero region.
func givenRegion(o *scenario.Options) dta.Region {
	if o.Region == nil {
		return dta.Region{}
	}
	return dta.Region{Addr: o.Region.Address, Len: o.Region.Length, RKey: o.Region.RKey}
}
