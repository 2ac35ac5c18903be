package rocegen

import (
	"cmp"
	"math"
	"slices"

	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/sender"
	"github.com/rocegen/rocegen/roce"
)

// Peer is the kind of program that a Sender connects to.
type Peer string

// The peers.
const (
	// PeerDTA tells its region in one SEND, as rocegen's collector does too.
	PeerDTA Peer = "dta"
	// PeerPerftest is the server of ib_write_bw, or for other operations that of
	// ib_read_bw, ib_send_bw or ib_atomic_bw, with or without -R.
	PeerPerftest Peer = "perftest"
	// PeerCM is any program that accepts an RDMA-CM connection: see Options.Region.
	PeerCM Peer = "cm"
)

// Service is the InfiniBand service type of a queue pair.
type Service string

// The service types.
const (
	// ServiceRC is the reliable connection.
	ServiceRC Service = "rc"
	// ServiceUC is the unreliable one, which has WRITEs and SENDs and no ACKs.
	ServiceUC Service = "uc"
)

func (s Service) opcode(c *checker, option string) roce.Opcode {
	index := choose[uint8](c, option, []string{string(ServiceRC), string(ServiceUC)}, s)
	return [...]roce.Opcode{roce.RC, roce.UC}[index]
}

// Region is memory that a peer has registered.
type Region struct {
	Address, Length uint64
	RKey            roce.RKey
}

func (r Region) region(c *checker, option string) dta.Region {
	if r.Length > math.MaxInt64 || r.Address+max(1, r.Length)-1 < r.Address {
		c.fault("%s needs a region that ends within 64 bits", option)
	}
	return dta.Region{Addr: r.Address, Len: r.Length, RKey: r.RKey}
}

// Remote is a queue pair that was set up by other means, with its region. SENDs need none.
type Remote struct {
	QPN roce.QPN
	// PSN is the one that the queue pair expects next, which is checked. FindPSN asks for it instead.
	PSN             roce.PSN
	FindPSN         bool
	Address, Length uint64
	RKey            roce.RKey
	// LocalQPN is the number that it answers to. By default its first answer tells.
	LocalQPN roce.QPN
	// Port, if not 0, keeps it for the store or the list that has this RDMA-CM port.
	Port uint16
}

// fixed reports whether the options name queue pairs that need no handshake.
func (o *Options) fixed() bool { return len(o.Remote) > 0 }

// oneStore reports whether the options name a port, a queue pair or a region, without saying
// which of several stores it would be for.
func (o *Options) oneStore() bool {
	portless := slices.ContainsFunc(o.Remote, func(r Remote) bool { return r.Port == 0 })
	oneRegion := o.Region != nil && o.RegionFrom == ""
	return portless || oneRegion || o.Port != 0 || o.LocalQPN != 0 || o.Resume != "" || o.Peer == PeerPerftest
}

func (o *Options) remotes(c *checker, terms *sender.Terms) (remotes []sender.Remote) {
	if len(o.Remote) > sender.MaxQPs {
		c.fault("Options.Remote names %d queue pairs, and the most is %d", len(o.Remote), sender.MaxQPs)
		return nil
	}
	for _, p := range o.Remote {
		r := sender.Remote{
			QPN: p.QPN, PSN: p.PSN, FindPSN: p.FindPSN, LocalQPN: p.LocalQPN, Port: p.Port, Service: terms.Service,
			Region: cmp.Or(Region{p.Address, p.Length, p.RKey}.region(c, "Options.Remote"), terms.Region),
		}
		clashes := func(other sender.Remote) bool {
			return other.QPN == r.QPN || other.LocalQPN == r.LocalQPN && r.LocalQPN != 0
		}
		switch {
		case r.QPN <= cm.QP || r.LocalQPN == cm.QP || max(r.QPN, r.LocalQPN+1) > roce.Mask24 || r.PSN > roce.Mask24:
			c.fault("Options.Remote needs QPNs of at least 2, and QPNs and a PSN of 24 bits")
		case slices.ContainsFunc(remotes, clashes):
			c.fault("Options.Remote %d has the QPN, or the local QPN, of an earlier one", r.QPN)
		}
		remotes = append(remotes, r)
	}
	return remotes
}

func (o *Options) terms(c *checker) (t sender.Terms) {
	t.Service = o.Service.opcode(c, "Options.Service")
	if copy(t.Private[:], o.PrivateData) < len(o.PrivateData) {
		c.fault("Options.PrivateData has %d bytes, and a REQ has room for %d", len(o.PrivateData), len(t.Private))
	}
	if o.Region != nil {
		t.Region = o.Region.region(c, "Options.Region")
	}
	if o.RegionFrom == "" {
		return t
	}
	var err error
	if t.From, err = sender.ParseRegionFrom(o.RegionFrom); err != nil {
		c.fault("Options.RegionFrom: %w", err)
	}
	if o.Region == nil && (t.From.Addr.Width == 0 || t.From.RKey.Width == 0) {
		c.fault("Options.RegionFrom leaves out addr or rkey; add it there, or give it with Options.Region")
	}
	return t
}

// connector settles how the queue pairs are had, and refuses what that way cannot honour.
func (o *Options) connector(c *checker) sender.Connector {
	terms := o.terms(c)
	remotes := o.remotes(c, &terms)
	null := o.Link.Backend == Null
	handshake := !null && !o.fixed() && o.Resume == ""
	describesRegion := o.Region != nil || o.RegionFrom != ""
	peer := choose[sender.Peer](c, "Options.Peer", sender.PeerNames, o.Peer)
	if o.Peer == "" && describesRegion && handshake {
		peer = sender.CM
	}
	switch {
	case o.fixed() && o.Resume != "":
		c.fault("Options.Remote and Options.Resume each name a queue pair; give one of them")
	case peer != sender.DTA && !handshake:
		c.fault("Options.Peer %s needs its own handshake; drop Options.Remote, Options.Resume and Link.Backend null",
			o.Peer)
	case (o.RegionFrom != "" || len(o.PrivateData) > 0) && (!handshake || peer == sender.Perftest):
		c.fault("Options.RegionFrom and Options.PrivateData are for an RDMA-CM handshake with Options.Peer cm")
	case describesRegion && (o.Resume != "" || handshake && peer != sender.CM):
		c.fault("that peer tells its own region; drop Options.Region and Options.RegionFrom, or use Options.Peer cm")
	case terms.Service == roce.UC && (o.Resume != "" || handshake && peer != sender.Perftest):
		c.fault("RDMA-CM makes only RC connections, so Options.Service uc needs Options.Remote, " +
			"or Options.Peer perftest without -R")
	case null && o.Resume != "":
		c.fault("%w", sender.ErrNullHearsNothing)
	case null && !o.fixed():
		return sender.NullFor(terms.Service, terms.Region)
	case null:
		return sender.Null(remotes)
	case o.fixed():
		return sender.Fixed(remotes...)
	case o.Resume != "":
		return sender.Resume(nil)
	}
	return peer.With(terms)
}
