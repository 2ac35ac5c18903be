package doctor

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/connect"
	"github.com/rocegen/rocegen/internal/host/route"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/roce"
)

// probePort is the discard port, on which no collector listens.
const probePort = 9

// attempt is a connection that was made, or not, and sent no data.
type attempt struct {
	steps []string
	err   error
}

// dial connects and disconnects. A Check with a status says why it could not even ask.
func (e *examination) dial(p *route.Path, o rocegen.Options) (a attempt, skipped Check) {
	if !capable(unix.CAP_NET_RAW) {
		return a, verdict(Skip, "it needs CAP_NET_RAW")
	}
	o.Settle = -1
	o.Link.Interface = cmp.Or(o.Link.Interface, p.Routed.Name)
	if !e.attach {
		o.Link.Backend = rocegen.Packet
		o.Link.ZeroCopy = ""
	}
	var opened datapath.Info
	o.Events.Handshake = func(step string) { a.steps = append(a.steps, step) }
	o.Events.Opened = func(info datapath.Info) {
		opened = info
		if e.attach {
			e.note("attach", attached(p.Wire.Name, info, nil))
		}
	}
	d, err := connect.New(p.Dst.String(), o)
	if err == nil {
		err = d.Visit(e.ctx, d.Request(connect.Inspect), func(*connect.Group) error { return nil })
		_ = d.Close() // the answer is all that matters
	}
	switch {
	case opened.Mode == "" && e.attach:
		e.note("attach", attached(p.Wire.Name, opened, err))
		return a, verdict(Skip, "it needs an open link")
	case opened.Mode == "":
		return a, verdict(Skip, "%v", err)
	}
	a.err = err
	return a, Check{}
}

// probe asks for a connection that will be refused. A REJ shows that RoCE frames
// pass both ways with ICRCs that both ends accept.
func (e *examination) probe(p *route.Path) Check {
	o := rocegen.Options{Link: e.run.Link, Port: probePort, QueuePairs: 1, SourcePort: e.run.SourcePort}
	if !e.attach {
		o.Link.MTU = int(roce.MinMTU)
	}
	a, skipped := e.dial(p, o)
	switch {
	case skipped.Status != "":
		return skipped
	case a.steps == nil:
		return verdict(Skip, "%v", a.err)
	case a.err == nil:
		return verdict(OK, "%v accepted a connection on port %d, which was ended again", p.Dst, probePort)
	case errors.Is(a.err, connect.ErrDeaf):
		return verdict(Fail, "%v", a.err).fix("rocegen devices")
	case errors.Is(a.err, rocegen.ErrRejected):
		answer, _, _ := strings.Cut(a.err.Error()[max(0, strings.Index(a.err.Error(), "REJ")):], ";")
		return verdict(OK, "%v answered a request for the unused port %d with %s, so RoCE passes both ways",
			p.Dst, probePort, answer)
	}
	return verdict(Fail,
		"%v did not refuse a connect request in %v, as an RDMA stack would: "+
			"it runs no RDMA device or `rocegen collect` on that address, or UDP 4791 is filtered, "+
			"or it has no route to %v; for a device with no RDMA-CM give %v",
		p.Dst, e.options.Timeout, p.Src, option.Remote).fix(onTheCollector)
}

const onTheCollector = "on the collector: rdma link show; sudo nft list ruleset; rocegen dump -i IFACE"

func (e *examination) describesPeer() bool {
	o := &e.run
	return o.Peer != "" || o.Port != 0 || o.Remote != nil || o.Region != nil || o.RegionFrom != "" ||
		o.PrivateData != nil
}

// peer gets the queue pairs as the run would.
func (e *examination) peer(p *route.Path) Check {
	o := e.run
	if o.Service == rocegen.ServiceUC && o.Remote != nil {
		return verdict(Skip, "a UC queue pair answers nothing")
	}
	o.Remote = slices.Clone(o.Remote)
	for i := range o.Remote {
		o.Remote[i].Port = 0 // those of every store are probed
	}
	a, skipped := e.dial(p, o)
	switch {
	case skipped.Status != "":
		return skipped
	case a.err != nil:
		return verdict(Fail, "%v", a.err).fix(onTheCollector)
	}
	return verdict(OK, "%s", strings.Join(strings.Fields(strings.Join(a.steps, "; ")), " "))
}
