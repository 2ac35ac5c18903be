package sender

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/endpoint"
	"github.com/rocegen/rocegen/internal/folder"
	"github.com/rocegen/rocegen/internal/station"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/roce"
)

// The files of a connection folder, beside the five that DTA's controller loads.
const (
	ConnectionVersion = 1
	connectionFile    = "connection.json"
	progressFile      = "progress.json"
	previousFolder    = "previous"
)

// Connection is an open connection, as connection.json holds it.
type Connection struct {
	Version   int        `json:"version"`
	Collector netip.Addr `json:"collector"`
	Port      uint16     `json:"port"`
	Interface string     `json:"iface"`
	SrcIP     netip.Addr `json:"src_ip"`
	SrcMAC    string     `json:"src_mac"`
	DstMAC    string     `json:"dst_mac"`
	VLAN      uint16     `json:"vlan"`
	PathMTU   roce.MTU   `json:"path_mtu"`

	// QPN and PSN are the collector's queue pair and the first PSN that it expects.
	QPN  roce.QPN  `json:"qpn"`
	PSN  roce.PSN  `json:"psn"`
	Addr uint64    `json:"addr"`
	Len  uint64    `json:"len"`
	RKey roce.RKey `json:"rkey"`

	LocalQPN           roce.QPN  `json:"local_qpn"`
	LocalPSN           roce.PSN  `json:"local_psn"` // that of the collector's SEND
	LocalID            cm.CommID `json:"local_comm_id"`
	RemoteID           cm.CommID `json:"remote_comm_id"`
	ResponderResources uint8     `json:"responder_resources"`
	// Store is there if the collector is rocegen's own.
	Store *SavedStore `json:"store,omitempty"`
}

// SavedStore is a dta.Mark.
type SavedStore struct {
	Primitive string `json:"primitive"`
	Hash      string `json:"hash"`
	SlotLen   int    `json:"slot_len"`
	Head      uint64 `json:"head"`
}

// progress is where a list's head stood when the collector expected a PSN.
type progress struct {
	Version int      `json:"version"`
	PSN     roce.PSN `json:"psn"`
	Head    uint64   `json:"head"`
	// Running is set while a run is moving the head, and stays set if it dies.
	Running bool `json:"running"`
}

// Saved is a locked connection folder.
type Saved struct {
	Connection
	dir  string
	lock *folder.Lock
}

func (c *Connection) bootstrapFiles() map[string]uint64 {
	return map[string]uint64{"tmp_qpnum": uint64(c.QPN), "tmp_psn": uint64(c.PSN), "tmp_memaddr": c.Addr, "tmp_memlen": c.Len, "tmp_rkey": uint64(c.RKey)}
}

// PrepareFolder makes and locks dir, and moves the files of an earlier connection
// to a folder inside it. DTA's controller would load them without a doubt.
func PrepareFolder(dir string) (*Saved, error) {
	lock, err := folder.Take(dir, "rocegen")
	if err != nil {
		return nil, err
	}
	s := &Saved{dir: dir, lock: lock}
	if err := s.setAside(); err != nil {
		return nil, errors.Join(usage.Mark(err), s.Close())
	}
	return s, nil
}

func (s *Saved) setAside() error {
	names := []string{connectionFile, progressFile}
	for name := range s.bootstrapFiles() {
		names = append(names, name)
	}
	present := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, err := os.Lstat(filepath.Join(s.dir, name))
		return err != nil
	})
	if len(present) == 0 {
		return nil
	}
	previous := filepath.Join(s.dir, previousFolder)
	err := os.MkdirAll(previous, 0o777)
	for _, name := range names {
		if slices.Contains(present, name) {
			err = errors.Join(err, os.Rename(filepath.Join(s.dir, name), filepath.Join(previous, name)))
		} else {
			_ = os.Remove(filepath.Join(previous, name)) // it would belong to a still earlier connection
		}
	}
	return err
}

// Save writes the stream's one connection to the folder, and leaves that
// connection open when the stream is closed.
func (st *Stream) Save(s *Saved) error {
	l := st.lanes[0]
	c := l.conn
	s.Connection = Connection{
		Version: ConnectionVersion, Collector: c.Flow.Dst, Port: l.port, Interface: st.sender.Station.Path.Routed.Name,
		SrcIP: c.Flow.Src, SrcMAC: net.HardwareAddr(c.Flow.SrcMAC[:]).String(), DstMAC: net.HardwareAddr(c.Flow.DstMAC[:]).String(),
		VLAN: c.Flow.VLAN.ID, PathMTU: st.sender.options.Link.MTU,
		QPN: l.reply.QPN, PSN: l.reply.PSN, Addr: l.region.Addr, Len: l.region.Len, RKey: l.region.RKey,
		LocalQPN: c.LocalQPN, LocalPSN: c.PeerPSN, LocalID: c.CM.LocalID, RemoteID: c.CM.RemoteID, ResponderResources: l.reply.ResponderResources,
	}
	if st.options.RegionLen != 0 {
		s.Len = st.options.RegionLen
	}
	if m := l.mark; m != nil {
		s.Store = &SavedStore{m.Primitive.String(), m.Hash.String(), m.SlotLen, m.Head}
	}
	var err error
	c.Endpoint().Call(func(clock.Time) { err = st.sender.laneError(l) })
	if err != nil {
		return err
	}
	err = writeJSON(filepath.Join(s.dir, connectionFile), &s.Connection)
	for name, value := range s.bootstrapFiles() {
		err = errors.Join(err, folder.WriteFile(filepath.Join(s.dir, name), strconv.AppendUint(nil, value, 10)))
	}
	if err != nil {
		for name := range s.bootstrapFiles() {
			_ = os.Remove(filepath.Join(s.dir, name))
		}
		_ = os.Remove(filepath.Join(s.dir, connectionFile))
		return fmt.Errorf("write the connection to %s: %w", s.dir, err)
	}
	st.options.Resume = s
	return nil
}

func writeJSON[T Connection | progress](path string, value *T) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return folder.WriteFile(path, append(text, '\n'))
}

func readJSON[T Connection | progress](path string, value *T) error {
	return folder.ReadJSON(path, ConnectionVersion, func(text []byte) error { return json.Unmarshal(text, value) })
}

// OpenFolder locks a folder that Save wrote, and reads it.
func OpenFolder(dir string) (*Saved, error) {
	path := filepath.Join(dir, connectionFile)
	if _, err := os.Stat(path); err != nil {
		return nil, usage.Errorf("%s holds no connection (%w); make one with `rocegen connect --dir %[1]s`", dir, err)
	}
	lock, err := folder.Take(dir, "rocegen")
	if err != nil {
		return nil, err
	}
	s := &Saved{dir: dir, lock: lock}
	if err = readJSON(path, &s.Connection); err == nil && !s.valid() {
		err = usage.Errorf("%s has no valid address, queue pair, path MTU or store; make it anew with `rocegen connect`", path)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (c *Connection) valid() bool {
	return c.Collector.IsValid() && c.SrcIP.IsValid() && c.PathMTU.Valid() && c.QPN <= roce.Mask24 && c.PSN <= roce.Mask24 &&
		c.LocalQPN > cm.QP && c.LocalQPN <= roce.Mask24 &&
		(c.Store == nil || slices.Contains(dta.PrimitiveNames, c.Store.Primitive) && slices.Contains(dta.HashNames, c.Store.Hash))
}

// Close unlocks the folder. It does nothing on a nil Saved.
func (s *Saved) Close() error {
	if s == nil {
		return nil
	}
	return s.lock.Release()
}

// Apply makes the link options and the host those of the saved connection, where
// they are open, and refuses those that contradict it.
func (c *Connection) Apply(host string, o *station.Options) (string, error) {
	given, err := netip.ParseAddr(host)
	switch {
	case err == nil && given.WithZone("").Unmap() != c.Collector:
		return "", usage.Errorf("the saved connection is to %v, not %s; leave the collector out", c.Collector, host)
	case o.SrcIP.IsValid() && o.SrcIP != c.SrcIP:
		return "", usage.Errorf("the saved connection is from %v; drop Link.Address", c.SrcIP)
	case o.MTU != 0 && o.MTU != c.PathMTU:
		return "", usage.Errorf("the saved connection has path MTU %d; drop Link.MTU", c.PathMTU)
	}
	if o.SrcIP, o.MTU = c.SrcIP, c.PathMTU; o.Interface == "" {
		o.Interface = c.Interface
	}
	if o.VLAN == 0 {
		o.VLAN = c.VLAN
	}
	if o.SrcMAC == nil { // the collector's queue pair has the old one
		o.SrcMAC, _ = net.ParseMAC(c.SrcMAC)
	}
	if o.DstMAC == nil {
		o.DstMAC, _ = net.ParseMAC(c.DstMAC)
	}
	return c.Collector.String(), nil
}

// resume takes up the saved connection. The files cannot know its PSN, as a run
// may have been killed or a switch may have sent meanwhile, so the collector is asked.
func (st *Stream) resume(ctx context.Context) error {
	s, saved := st.sender, st.options.Resume
	flow, err := s.flow(ctx)
	if err != nil {
		return err
	}
	l := &lane{port: saved.Port, reply: cm.Reply{ResponderResources: saved.ResponderResources}}
	if m := saved.Store; m != nil {
		l.mark = &dta.Mark{
			Primitive: dta.Primitive(slices.Index(dta.PrimitiveNames, m.Primitive)), Hash: dta.Hash(slices.Index(dta.HashNames, m.Hash)),
			SlotLen: m.SlotLen, Head: m.Head,
		}
	}
	p := endpoint.Params{Flow: flow, LocalQPN: saved.LocalQPN, Transport: s.transport(&st.parts[0].pool, 1)}
	p.Transport.Outstanding = min(p.Transport.Outstanding, int(saved.ResponderResources))
	remote := Remote{saved.QPN, saved.PSN, dta.Region{Addr: saved.Addr, Len: saved.Len, RKey: saved.RKey}}
	if err := st.attach(l, p, &remote, saved.LocalPSN.Add(1), &cm.Identity{LocalID: saved.LocalID, RemoteID: saved.RemoteID, RemoteQPN: saved.QPN}); err != nil {
		return err
	}
	if _, err := st.target(l, &st.options.Shape); err != nil {
		return err // before a probe has changed anything at the collector
	}
	psn, _, err := s.locate(ctx, l, true, 0)
	if errors.Is(err, ErrSilent) {
		return fmt.Errorf("%s is %w on the saved connection, so its PSN is unknown and nothing was sent; it may have restarted or hit a fatal NAK: run `rocegen connect` again",
			s.name(l.port), ErrSilent)
	}
	if err != nil || st.options.Primitive != dta.Append {
		return err
	}
	return st.resumeList(l, psn)
}

// resumeList finds the head of a list, which only its writers know.
func (st *Stream) resumeList(l *lane, psn roce.PSN) error {
	saved := st.options.Resume
	path, at := filepath.Join(saved.dir, progressFile), progress{Version: ConnectionVersion, PSN: saved.PSN}
	if l.mark != nil {
		at.Head = l.mark.Head
	}
	if err := readJSON(path, &at); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var aimed int
	l.conn.Endpoint().Call(func(clock.Time) { aimed = l.conn.Requester.Aimed() })
	if moved := psn.Sub(at.PSN); moved < 0 || moved > aimed || at.Running {
		return fmt.Errorf("the saved connection is %w for append: another sender, or a run that did not end cleanly, has moved the list's head, so nothing was sent; run `rocegen connect` again", ErrUnsuitable)
	}
	l.head, at.Running = &at.Head, true
	return writeJSON(path, &at)
}

func (st *Stream) saveProgress() error {
	l := st.lanes[0]
	if l.head == nil {
		return nil
	}
	at := progress{Version: ConnectionVersion, Head: *l.head}
	l.conn.Endpoint().Call(func(clock.Time) {
		at.PSN, at.Running = l.conn.Requester.PSN(), !l.conn.Requester.Idle() || l.abandoned
		if list, ok := l.writer.(*dta.AppendWriter); ok {
			at.Head = list.Head()
		}
	})
	return writeJSON(filepath.Join(st.options.Resume.dir, progressFile), &at)
}
