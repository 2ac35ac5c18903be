package sender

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
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/roce"
)

// Describe returns the stream's one connection, so that it can be resumed, or why
// it is of no more use.
func (st *Stream) Describe() (*Connection, error) {
	qp := st.qps[0]
	c := qp.conn
	var expected roce.PSN
	qp.worker.Call(func(clock.Time) { expected = c.Expected() })
	described := &Connection{
		Version:            ConnectionVersion,
		Collector:          c.Flow.Dst,
		Port:               qp.port,
		Interface:          st.sender.Node.Path.Routed.Name,
		SrcIP:              c.Flow.Src,
		SrcMAC:             net.HardwareAddr(c.Flow.SrcMAC[:]).String(),
		DstMAC:             net.HardwareAddr(c.Flow.DstMAC[:]).String(),
		VLAN:               c.Flow.VLAN.ID,
		PathMTU:            st.sender.Node.MTU,
		QPN:                qp.reply.QPN,
		PSN:                qp.reply.PSN,
		Addr:               qp.region.Addr,
		Len:                cmp.Or(st.options.RegionLen, qp.region.Len),
		RKey:               qp.region.RKey,
		LocalQPN:           c.LocalQPN,
		LocalPSN:           expected.Add(-1),
		LocalID:            c.CM.LocalID,
		RemoteID:           c.CM.RemoteID,
		ResponderResources: qp.reply.ResponderResources,
	}
	if m := qp.mark; m != nil {
		described.Store = &SavedStore{m.Primitive.String(), m.Hash.String(), m.SlotLen, m.Head, m.Size, m.Slots,
			m.InMemory}
	}
	return described, cmp.Or(st.checkLength(qp, described.Len), st.Err())
}

// LeaveOpen has Close send no DREQ.
func (st *Stream) LeaveOpen() { st.leaveOpen = true }

// Resume returns the connector that takes up a saved connection, and leaves it open.
func Resume(saved *Saved) Connector { return resumed{saved: saved} }

// OpenSaved locks the directory of a saved connection, has the config resume it, and returns
// the host that it leads to. The caller closes the directory after the stream.
func (c *Config) OpenSaved(dir, host string) (*Saved, string, error) {
	saved, err := OpenDirectory(dir)
	if err != nil {
		return nil, "", err
	}
	c.Stream.Connector = Resume(saved)
	if host, err = saved.Apply(host, &c.Link); err != nil {
		return nil, "", errors.Join(err, saved.Close())
	}
	return saved, host, nil
}

type resumed struct {
	storePort
	saved *Saved
}

func (resumed) check(o *StreamOptions, with *Options) error {
	return cmp.Or(with.checkOneSender("Options.Resume"), o.checkOneQueuePair())
}

// connect asks the collector for the PSN. The files cannot know it, as a run may
// have been killed or a switch may have sent meanwhile.
func (r resumed) connect(ctx context.Context, st *Stream) error {
	s := st.sender
	saved := r.saved
	st.LeaveOpen()
	if saved.inMessage() {
		return fmt.Errorf("the saved connection is %w: an earlier run may have ended inside a message of several "+
			"frames, where any other frame would end the connection, so nothing was sent; run `rocegen connect` again",
			ErrUnsuitable)
	}
	flow, err := s.flow(ctx)
	if err != nil {
		return err
	}
	qp := st.feeds[0].newQueuePair(cmp.Or(saved.Port, st.options.Port))
	qp.reply.ResponderResources = saved.ResponderResources
	qp.mark = saved.Store.mark()
	p := st.params(qp.feed, flow, 1)
	p.LocalQPN = cmp.Or(saved.LocalQPN, p.LocalQPN)
	p.Transport.Outstanding = min(p.Transport.Outstanding, int(saved.ResponderResources))
	p.Transport.Transport = rc.Reliable // the answers to its probes may have to tell our QPN
	region := dta.Region{Addr: saved.Addr, Len: saved.Len, RKey: saved.RKey}
	identity := &cm.Identity{LocalID: saved.LocalID, RemoteID: saved.RemoteID, RemoteQPN: saved.QPN}
	if saved.bare {
		identity = nil
	}
	remote := Remote{QPN: saved.QPN, PSN: saved.PSN, Region: region}
	if err := st.attach(qp, p, remote, saved.LocalPSN.Add(1), identity); err != nil {
		return err
	}
	if st.options.Primitive.Traits().Lists {
		qp.head = r.savedHead()
	}
	if _, err := st.target(qp, &st.options.Shape); err != nil {
		return err // before a probe has changed anything at the collector
	}
	psn, _, err := s.locate(ctx, qp, true, clock.Never)
	qp.worker.Call(func(clock.Time) { qp.conn.Requester.SetTransport(s.options.Transport) })
	if errors.Is(err, ErrSilent) {
		return fmt.Errorf("%s is %w on the saved connection, so its PSN is unknown and nothing was sent; "+
			"it may have restarted or hit a fatal NAK: run `rocegen connect` again", s.name(qp.port), ErrSilent)
	}
	if err == nil && st.options.Primitive.Traits().Lists {
		err = r.findHead(st, qp, psn)
	}
	if err == nil {
		st.beforeLongMessage = saved.enterMessage
		st.beforeClose = func() error { return r.save(qp) }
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

// savedHead returns where the last run left a list, or nil. findHead judges whether that still holds.
func (r resumed) savedHead() *uint64 {
	var at listProgress
	if readJSON(filepath.Join(r.saved.dir, progressFile), &at) != nil {
		return nil
	}
	return &at.Head
}

// findHead finds the head of a list, which only its writers know.
func (r resumed) findHead(st *Stream, qp *queuePair, psn roce.PSN) error {
	path := filepath.Join(r.saved.dir, progressFile)
	at := listProgress{Version: ConnectionVersion, PSN: r.saved.PSN}
	switch err := readJSON(path, &at); {
	case err == nil:
	case !errors.Is(err, fs.ErrNotExist):
		return err
	case qp.mark != nil:
		at.Head = qp.mark.Head
	default:
		at.Head = *cmp.Or(st.options.Head, new(uint64))
		st.tellHead(at.Head)
	}
	var aimed int
	qp.worker.Call(func(clock.Time) { aimed = qp.conn.Requester.Aimed() })
	if moved := psn.Sub(at.PSN); moved < 0 || moved > aimed || at.Running {
		return fmt.Errorf("the saved connection is %w for append: another sender, or a run that did not end cleanly, "+
			"has moved the list's head, so nothing was sent; run `rocegen connect` again", ErrUnsuitable)
	}
	qp.head = &at.Head
	at.Running = true
	return writeJSON(path, &at)
}

// save notes in the directory how the stream has left the connection.
func (r resumed) save(qp *queuePair) (err error) {
	at := listProgress{Version: ConnectionVersion, Head: *cmp.Or(qp.head, new(uint64))}
	var betweenMessages bool
	qp.worker.Call(func(clock.Time) {
		idle := qp.conn.Requester.Idle()
		betweenMessages = idle && !qp.broken
		at.PSN = qp.conn.Requester.PSN()
		at.Running = !idle || qp.abandonedFrames > 0
		if list, ok := qp.writer.(*dta.AppendWriter); ok {
			at.Head = list.Head()
		}
	})
	if betweenMessages && r.saved.inMessage() {
		err = os.Remove(filepath.Join(r.saved.dir, inMessageFile))
	}
	if qp.head == nil {
		return err
	}
	return errors.Join(err, writeJSON(filepath.Join(r.saved.dir, progressFile), &at))
}
