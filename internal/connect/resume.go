package connect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/roce"
	"github.com/rocegen/rocegen/scenario"
)

// describe returns the group's one connection, so that it can be resumed, or why
// it is of no more use.
func (g *Group) describe() (*Connection, error) {
	qp := g.QueuePairs[0]
	c := qp.Conn
	var expected roce.PSN
	var failure error
	qp.Worker.Call(func(clock.Time) { expected, failure = c.Expected(), qp.Failure() })
	described := &Connection{
		Version:            ConnectionVersion,
		Collector:          c.Flow.Dst,
		Port:               qp.Port,
		SrcIP:              c.Flow.Src,
		SrcMAC:             net.HardwareAddr(c.Flow.SrcMAC[:]).String(),
		DstMAC:             net.HardwareAddr(c.Flow.DstMAC[:]).String(),
		VLAN:               c.Flow.VLAN.ID,
		PathMTU:            g.dialer.Node.MTU,
		QPN:                qp.Reply.QPN,
		PSN:                qp.Reply.PSN,
		Addr:               qp.Region.Addr,
		Len:                cmp.Or(g.request.RegionLength, qp.Region.Len),
		RKey:               qp.Region.RKey,
		LocalQPN:           c.LocalQPN,
		LocalPSN:           expected.Add(-1),
		LocalID:            c.CM.LocalID,
		RemoteID:           c.CM.RemoteID,
		ResponderResources: qp.Reply.ResponderResources,
	}
	if routed := g.dialer.Node.Path.Routed; routed.Index != 0 { // a link in memory has none that a resume could find
		described.Interface = routed.Name
	}
	if m := qp.Mark; m != nil {
		described.Store = &SavedStore{m.Primitive.String(), m.Hash.String(), m.SlotLen, m.Head, m.Size, m.Slots,
			m.InMemory}
	}
	return described, cmp.Or(qp.CheckLength(&g.request, described.Len), failure)
}

// HandOver writes the group's one connection to a directory, and has Close leave it open.
func (g *Group) HandOver(to *Saved) error {
	c, err := g.describe()
	if err == nil {
		err = to.write(c)
	}
	g.leaveOpen = err == nil
	return err
}

// resumed is the connector that takes up a saved connection, and leaves it open.
type resumed struct{}

func (resumed) check(r *Request) error {
	return cmp.Or(r.checkOneSender(option.Resume.String()), r.checkOneQueuePair())
}

// connect asks the collector for the PSN. The files cannot know it, as a run may
// have been killed or a switch may have sent meanwhile.
func (resumed) connect(ctx context.Context, g *Group) error {
	d := g.dialer
	saved := d.saved
	g.leaveOpen = true
	if saved.inMessage() {
		return fmt.Errorf("the saved connection is %w: an earlier run may have ended inside a message of several "+
			"frames, where any other frame would end the connection, so nothing was sent; run `rocegen connect` again",
			ErrUnsuitable)
	}
	flow, err := d.flow(ctx)
	if err != nil {
		return err
	}
	qp := g.newQueuePair(0, cmp.Or(saved.Port, g.request.FirstPort()))
	qp.Reply.ResponderResources = saved.ResponderResources
	qp.Mark = saved.Store.mark()
	p := g.params(0, 1, flow)
	p.LocalQPN = cmp.Or(saved.LocalQPN, p.LocalQPN)
	p.Transport.Outstanding = min(p.Transport.Outstanding, int(saved.ResponderResources))
	p.Transport.Transport = rc.Reliable // the answers to its probes may have to tell our QPN
	identity := &cm.Identity{LocalID: saved.LocalID, RemoteID: saved.RemoteID, RemoteQPN: saved.QPN}
	if saved.bare {
		identity = nil
	}
	remote := &scenario.Remote{QPN: saved.QPN, PSN: saved.PSN, Address: saved.Addr, Length: saved.Len, RKey: saved.RKey}
	if err := g.attach(qp, p, remote, saved.LocalPSN.Add(1), identity); err != nil {
		return err
	}
	if g.request.Traits().Lists {
		qp.Head = saved.head()
	}
	if vet := g.request.Vet; vet != nil {
		if err := vet(qp); err != nil {
			return err
		}
	}
	psn, _, err := qp.Locate(ctx, true, clock.Never)
	qp.Worker.Call(func(clock.Time) { qp.Conn.Requester.SetTransport(d.Transport()) })
	if errors.Is(err, ErrSilent) {
		return fmt.Errorf("%s is %w on the saved connection, so its PSN is unknown and nothing was sent; "+
			"it may have restarted or hit a fatal NAK: run `rocegen connect` again", qp.Name(), ErrSilent)
	}
	if err == nil && g.request.Traits().Lists {
		err = saved.findHead(g, qp, psn)
	}
	if err == nil {
		g.beforeLongMessage = saved.enterMessage
		g.beforeClose = func(o *Outcome) error { return saved.save(qp, o) }
	}
	return err
}

// mark returns nil for nil.
func (m *SavedStore) mark() *dta.Mark {
	if m == nil {
		return nil
	}
	return &dta.Mark{
		Primitive: dta.Primitive(slices.Index(dta.PrimitiveNames, m.Primitive)),
		Hash:      dta.Hash(slices.Index(dta.HashNames, m.Hash)),
		SlotLen:   m.SlotLen,
		Head:      m.Head,
		Size:      m.Size,
		Slots:     m.Slots,
		InMemory:  m.InMemory,
	}
}

// head returns where the last run left a list, or nil. findHead judges whether that still holds.
func (s *Saved) head() *uint64 {
	var at listProgress
	if readJSON(filepath.Join(s.dir, progressFile), &at) != nil {
		return nil
	}
	return &at.Head
}

// findHead finds the head of a list, which only its writers know.
func (s *Saved) findHead(g *Group, qp *QueuePair, psn roce.PSN) error {
	path := filepath.Join(s.dir, progressFile)
	at := listProgress{Version: ConnectionVersion, PSN: s.PSN}
	switch err := readJSON(path, &at); {
	case err == nil:
	case !errors.Is(err, fs.ErrNotExist):
		return err
	case qp.Mark != nil:
		at.Head = qp.Mark.Head
	default:
		at.Head = *cmp.Or(g.request.Head, new(uint64))
		g.dialer.TellHead(at.Head)
	}
	var aimed int
	qp.Worker.Call(func(clock.Time) { aimed = qp.Conn.Requester.Aimed() })
	if moved := psn.Sub(at.PSN); moved < 0 || moved > aimed || at.Running {
		return fmt.Errorf("the saved connection is %w for append: another sender, or a run that did not end cleanly, "+
			"has moved the list's head, so nothing was sent; run `rocegen connect` again", ErrUnsuitable)
	}
	qp.Head = &at.Head
	at.Running = true
	return writeJSON(path, &at)
}

// save notes in the directory how the group has left the connection.
func (s *Saved) save(qp *QueuePair, o *Outcome) (err error) {
	at := listProgress{Version: ConnectionVersion, Head: *cmp.Or(o.Head, qp.Head, new(uint64))}
	var idle bool
	qp.Worker.Call(func(clock.Time) {
		idle = qp.Conn.Requester.Idle()
		at.PSN = qp.Conn.Requester.PSN()
	})
	at.Running = !idle || o.Abandoned
	if idle && !o.InMessage && s.inMessage() {
		err = os.Remove(filepath.Join(s.dir, inMessageFile))
	}
	if qp.Head == nil {
		return err
	}
	return errors.Join(err, writeJSON(filepath.Join(s.dir, progressFile), &at))
}

// TellHead says where a list starts whose collector tells no head.
func (d *Dialer) TellHead(head uint64) {
	if d.Options.Link.Backend != scenario.Null {
		d.NoticeOnce("the collector tells no head, so each list is written from slot %d on, over what it holds "+
			"there; %v names the slot behind the last entry", head, option.Head)
	}
}
