package connect

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/files"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/roce"
	"github.com/rocegen/rocegen/scenario"
)

// The files of a connection directory, beside the five that DTA's controller loads.
const (
	ConnectionVersion = 1
	connectionFile    = "connection.json"
	progressFile      = "progress.json"
	// inMessageFile is empty. It is there while the collector may be inside a message.
	inMessageFile     = "in-message"
	previousDirectory = "previous"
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
	LocalPSN           roce.PSN  `json:"local_psn"` // that of the collector's last SEND, or one before its first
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
	Size      int    `json:"size,omitempty"`
	Slots     uint64 `json:"slots,omitempty"`
	InMemory  bool   `json:"in_memory,omitempty"`
}

// listProgress is where a list's head stood when the collector expected a PSN.
type listProgress struct {
	Version int      `json:"version"`
	PSN     roce.PSN `json:"psn"`
	Head    uint64   `json:"head"`
	// Running is set while a run is moving the head, and stays set if it dies.
	Running bool `json:"running"`
}

// Saved is a locked connection directory.
type Saved struct {
	Connection
	dir string
	// bare says that the directory has only DTA's five files, which tell nothing of our side.
	bare bool
	lock *files.Lock
	name io.Closer // keeps a copy of the directory from being used at the same time
}

func (c *Connection) bootstrapFiles() map[string]uint64 {
	return map[string]uint64{
		"tmp_qpnum": uint64(c.QPN), "tmp_psn": uint64(c.PSN),
		"tmp_memaddr": c.Addr, "tmp_memlen": c.Len, "tmp_rkey": uint64(c.RKey),
	}
}

// PrepareDirectory makes and locks dir, and moves the files of an earlier connection
// to a directory inside it. DTA's controller would load them without a doubt.
func PrepareDirectory(dir string) (*Saved, error) {
	lock, err := files.Take(dir, "rocegen")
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
	names := []string{connectionFile, progressFile, inMessageFile}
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
	previous := filepath.Join(s.dir, previousDirectory)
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

// write writes all the files of a connection, or none.
func (s *Saved) write(c *Connection) error {
	s.Connection = *c
	err := writeJSON(filepath.Join(s.dir, connectionFile), c)
	for name, value := range c.bootstrapFiles() {
		err = errors.Join(err, files.WriteFile(filepath.Join(s.dir, name), strconv.AppendUint(nil, value, 10)))
	}
	if err == nil {
		return nil
	}
	for name := range c.bootstrapFiles() {
		_ = os.Remove(filepath.Join(s.dir, name))
	}
	_ = os.Remove(filepath.Join(s.dir, connectionFile))
	return fmt.Errorf("write the connection to %s: %w", s.dir, err)
}

func writeJSON[T Connection | listProgress](path string, value *T) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return files.WriteFile(path, append(text, '\n'))
}

func readJSON[T Connection | listProgress](path string, value *T) error {
	return files.ReadJSON(path, ConnectionVersion, func(text []byte) error { return json.Unmarshal(text, value) })
}

// ReadConnection reads the connection that HandOver has written to a directory.
func ReadConnection(dir string) (c Connection, err error) {
	err = readJSON(filepath.Join(dir, connectionFile), &c)
	return c, err
}

// OpenDirectory locks a directory that HandOver or DTA's script filled, and reads it.
func OpenDirectory(dir string) (*Saved, error) {
	path := filepath.Join(dir, connectionFile)
	_, missing := os.Stat(path)
	if _, err := os.Stat(filepath.Join(dir, "tmp_qpnum")); missing != nil && err != nil {
		return nil, usage.Errorf("%s holds no connection (%w); make one with `rocegen connect --dir %[1]s`", dir,
			missing)
	}
	lock, err := files.Take(dir, "rocegen")
	if err != nil {
		return nil, err
	}
	s := &Saved{dir: dir, lock: lock, bare: missing != nil}
	if s.bare {
		err = s.readBootstrapFiles()
	} else if err = readJSON(path, &s.Connection); err == nil && !s.valid() {
		err = usage.Errorf("%s has no valid address, queue pair, path MTU or store; "+
			"make it anew with `rocegen connect`", path)
	}
	if err == nil {
		id := cmp.Or(uint32(s.RemoteID), uint32(s.RKey))
		s.name, err = files.TakeName(fmt.Sprintf("connection/%v/%d/%d", s.Collector, s.QPN, id))
	}
	if errors.Is(err, syscall.EADDRINUSE) {
		err = fmt.Errorf("another rocegen is using a copy of the connection in %s, and a connection takes one sender "+
			"at a time; make one for each with `rocegen connect`", dir)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// readBootstrapFiles reads the five files, each of which holds one decimal number.
func (s *Saved) readBootstrapFiles() (err error) {
	read := func(name string, bits int) uint64 {
		text, unread := files.ReadText(filepath.Join(s.dir, name), 64)
		n, invalid := strconv.ParseUint(strings.TrimSpace(string(text)), 10, bits)
		if fault := cmp.Or(unread, invalid); fault != nil && err == nil {
			err = usage.Errorf("%s holds no number of %d bits: %w", filepath.Join(s.dir, name), bits, fault)
		}
		return n
	}
	s.QPN = roce.QPN(read("tmp_qpnum", 24))
	s.PSN = roce.PSN(read("tmp_psn", 24))
	s.Addr = read("tmp_memaddr", 64)
	s.Len = read("tmp_memlen", 63)
	s.RKey = roce.RKey(read("tmp_rkey", 32))
	s.ResponderResources = modestDepth
	return err
}

func (s *Saved) inMessage() bool {
	_, err := os.Stat(filepath.Join(s.dir, inMessageFile))
	return err == nil
}

func (s *Saved) enterMessage() error {
	return files.WriteFile(filepath.Join(s.dir, inMessageFile), nil)
}

func (c *Connection) valid() bool {
	if m := c.Store; m != nil {
		if !slices.Contains(dta.PrimitiveNames, m.Primitive) || !slices.Contains(dta.HashNames, m.Hash) {
			return false
		}
	}
	return c.Collector.IsValid() && c.SrcIP.IsValid() && c.PathMTU.Valid() &&
		c.QPN <= roce.Mask24 && c.PSN <= roce.Mask24 && c.LocalQPN > cm.QP && c.LocalQPN <= roce.Mask24
}

// Close unlocks the directory. It does nothing on a nil Saved.
func (s *Saved) Close() error {
	if s == nil {
		return nil
	}
	if s.name != nil {
		_ = s.name.Close() // it holds no data
	}
	return s.lock.Release()
}

// apply makes the link options and the host those of the saved connection, where
// they are open, and refuses those that contradict it.
func (c *Connection) apply(host string, o *scenario.Link) (string, error) {
	if !c.Collector.IsValid() && host == "" {
		return "", usage.Errorf("the five files of %v do not tell the collector; name it", option.Resume)
	}
	if !c.Collector.IsValid() {
		return host, nil
	}
	given, err := netip.ParseAddr(host)
	switch {
	case err == nil && given.WithZone("").Unmap() != c.Collector:
		return "", usage.Errorf("the saved connection is to %v, not %s; leave the collector out", c.Collector, host)
	case o.Address.IsValid() && o.Address.Unmap() != c.SrcIP || len(o.Sources) == 1 && o.Sources[0] != c.SrcIP:
		return "", usage.Errorf("the saved connection is from %v; drop %v", c.SrcIP, option.SrcIP)
	case o.MTU != 0 && o.MTU != int(c.PathMTU):
		return "", usage.Errorf("the saved connection has path MTU %d; drop %v", c.PathMTU, option.MTU)
	}
	if len(o.Sources) == 0 {
		o.Address = c.SrcIP
	}
	o.MTU = int(c.PathMTU)
	o.Interface = cmp.Or(o.Interface, c.Interface)
	o.VLAN = cmp.Or(o.VLAN, c.VLAN)
	if o.MAC == nil { // the collector's queue pair has the old one
		o.MAC, _ = net.ParseMAC(c.SrcMAC)
	}
	if o.NextHopMAC == nil {
		o.NextHopMAC, _ = net.ParseMAC(c.DstMAC)
	}
	return c.Collector.String(), nil
}
