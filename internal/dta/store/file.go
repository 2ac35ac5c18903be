// Package store owns a collector's stores as files mapped into memory: their
// format, and the directory that holds them.
//
// A WRITE lands in a shared mapping before it is acknowledged, so it survives the
// death of the collector. Surviving a loss of power is left to the kernel's
// write-back.
package store

import (
	"errors"
	"fmt"
	"io"
	"math/bits"
	"math/rand/v2"
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/files"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
)

// A file is a header of HeaderLen bytes and then the memory that senders see.
// Numbers are little-endian.
const (
	// Version is the newest. Version 2 allows more sizes than 1, and from usageVersion on every
	// collector that wrote to the file has kept its usage.
	Version      = 3
	usageVersion = 3
	HeaderLen    = 4096
	// MaxLen is the first length that a greeting cannot tell.
	MaxLen = 4 << 30

	magic       = "rocegen store\n\x00\x00"
	atVersion   = 16 // 4 bytes
	atPrimitive = 20 // 1
	atHash      = 21 // 1
	atSize      = 22 // 1: the bytes of Key-Write data, and in version 2 of a list's entry
	atSlots     = 24 // 8
	atCursor    = 64 // a list's cursor: 24
	usedLen     = 88
	atBeat      = 88   // 8: see Check
	atUsage     = 96   // 8: see Usage
	atGuards    = 2048 // dta.Seqlocks: 2048
)

// Store is one store, mapped into memory.
type Store struct {
	Layout dta.Layout
	// Mem is what senders write to. It is valid until Close.
	Mem     []byte
	mapping []byte
	// Seqlocks is nil for an image.
	Seqlocks *dta.Seqlocks
	file     *os.File // nil for a store in memory
	beat     uint64   // 0 unless this is the writer
	version  uint32
	private  *Store // nil until Private is called
}

// CheckLayout says why a store cannot have this layout.
func CheckLayout(l *dta.Layout) error {
	switch {
	case !l.Primitive.Stored() || l.Hash > dta.HashIndependent:
		return fmt.Errorf("there is no store for primitive %v with hash scheme %v", l.Primitive, l.Hash)
	case !l.Primitive.TakesSize(l.Size):
		return fmt.Errorf("the bytes of %v data are %s, not %d", l.Primitive, l.Primitive.SizeChoices(), l.Size)
	case bits.OnesCount64(l.Slots) != 1:
		return fmt.Errorf("%d slots is no power of two, as 1024, 64Ki and 1Mi are", l.Slots)
	case l.Slots >= MaxLen || l.Len() >= MaxLen:
		return fmt.Errorf("%d slots make a %v store of 4 GiB or more, "+
			"whose length the handshake cannot carry; the most is %d", l.Slots, l.Primitive, MaxLen/2/l.SlotLen())
	}
	return nil
}

// versionOf returns the oldest version that can hold a new store, so that earlier releases
// open all that they understand, and nothing else.
func versionOf(l *dta.Layout) uint32 {
	if l.Primitive.Traits().Redundancy > 0 {
		return usageVersion
	}
	return versionOfSize(l)
}

func versionOfSize(l *dta.Layout) uint32 {
	if t := l.Primitive.Traits(); l.Size == t.DefaultSize || slices.Contains(t.SwitchSizes, l.Size) {
		return 1
	}
	return 2
}

func encodeHeader(l *dta.Layout, version uint32) []byte {
	b := make([]byte, usedLen)
	copy(b, magic)
	le.PutUint32(b[atVersion:], version)
	b[atPrimitive] = byte(l.Primitive)
	b[atHash] = byte(l.Hash)
	if version > 1 || !l.Primitive.Traits().Lists {
		b[atSize] = byte(l.Size)
	}
	le.PutUint64(b[atSlots:], l.Slots)
	return b
}

// ParseHeader reads the start of a file of the given length.
func ParseHeader(b []byte, fileLen int64) (l dta.Layout, err error) {
	if n := min(len(b), len(magic)); string(b[:n]) != magic[:n] {
		return l, errors.New("it is not a rocegen store")
	}
	if len(b) < usedLen {
		return l, fmt.Errorf("it is cut short, at %d bytes", fileLen)
	}
	version := le.Uint32(b[atVersion:])
	if version == 0 || version > Version {
		return l, fmt.Errorf("it has format version %d, and this rocegen reads up to version %d; "+
			"a newer rocegen wrote it", version, Version)
	}
	l = dta.Layout{
		Primitive: dta.Primitive(b[atPrimitive]), Hash: dta.Hash(b[atHash]),
		Size: int(b[atSize]), Slots: le.Uint64(b[atSlots:]),
	}
	if version == 1 && l.Primitive.Stored() && l.Primitive.Traits().SwitchSizes == nil { // it had only one size
		l.Size = l.Primitive.Traits().DefaultSize
	}
	if err := CheckLayout(&l); err != nil {
		return l, fmt.Errorf("its header is damaged: %w", err)
	}
	if version != versionOf(&l) && version != versionOfSize(&l) {
		return l, fmt.Errorf("its header is damaged, or a newer rocegen wrote it: "+
			"format version %d has no %v store with data of %d bytes", version, l.Primitive, l.Width())
	}
	if want := HeaderLen + int64(l.Len()); fileLen < want {
		return l, fmt.Errorf("it is cut short: %d bytes of %d", fileLen, want)
	}
	return l, nil
}

// Open maps a store file for reading. A collector may be writing to it.
func Open(path string) (*Store, error) { return open(path, os.O_RDONLY) }

func open(path string, flag int) (s *Store, err error) {
	file, err := os.OpenFile(path, flag|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, usage.Mark(err)
	}
	defer closeOnError(file, &err)
	header := make([]byte, usedLen)
	n, _ := io.ReadFull(file, header)
	length, _ := file.Seek(0, io.SeekEnd)
	layout, err := ParseHeader(header[:n], length)
	if err != nil {
		return nil, usage.Errorf("cannot use %s, which was left as it is: %w", path, err)
	}
	access := unix.PROT_READ
	if flag == os.O_RDWR {
		access |= unix.PROT_WRITE
		if err := reserve(file, path, &layout); err != nil { // a copy may have left holes
			return nil, err
		}
	}
	if s, err = mapStore(int(file.Fd()), layout, access, unix.MAP_SHARED); err != nil {
		return nil, err
	}
	s.file = file
	s.version = le.Uint32(header[atVersion:])
	if flag == os.O_RDWR {
		s.Seqlocks.Repair(s.Mem, &s.Layout)
		s.setBeat(rand.Uint64()>>1 + 1)
	}
	return s, nil
}

func closeOnError(file *os.File, err *error) {
	if *err != nil {
		_ = file.Close() // nothing was written through it
	}
}

func mapStore(fd int, l dta.Layout, access, flags int) (*Store, error) {
	mapping, err := unix.Mmap(fd, 0, HeaderLen+int(l.Len()), access, flags)
	if err != nil {
		return nil, fmt.Errorf("map the %v store of %d bytes: %w", l.Primitive, l.Len(), err)
	}
	if fd < 0 { // keys are scattered, so small pages would each cost a miss of the TLB
		_ = unix.Madvise(mapping, unix.MADV_HUGEPAGE) // only a wish
	}
	guards := (*dta.Seqlocks)(unsafe.Pointer(&mapping[atGuards]))
	return &Store{Layout: l, Mem: mapping[HeaderLen:], mapping: mapping, Seqlocks: guards, version: versionOf(&l)}, nil
}

// reserve takes the disk space now. A write to a hole in a mapping on a full
// disk would kill the process.
func reserve(file *os.File, path string, l *dta.Layout) error {
	length := HeaderLen + int64(l.Len())
	err := unix.Fallocate(int(file.Fd()), 0, 0, length)
	if errors.Is(err, unix.EOPNOTSUPP) {
		err = rewrite(file, length)
	}
	if err != nil {
		return fmt.Errorf("take %d bytes of disk for %s: %w; free some space, or use fewer %v",
			length, path, err, option.CollectorSlots)
	}
	return nil
}

// rewrite fills a file's holes by writing every block back.
func rewrite(file *os.File, length int64) error {
	block := make([]byte, 1<<20)
	for at := int64(0); at < length; at += int64(len(block)) {
		b := block[:min(int64(len(block)), length-at)]
		n, err := file.ReadAt(b, at)
		clear(b[n:])
		if err == nil || errors.Is(err, io.EOF) {
			_, err = file.WriteAt(b, at)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// create makes the file whole or not at all.
func create(path string, l dta.Layout) (*Store, error) {
	err := files.Replace(path, func(file *os.File) error {
		if err := reserve(file, path, &l); err != nil {
			return err
		}
		_, err := file.WriteAt(encodeHeader(&l, versionOf(&l)), 0)
		return err
	})
	if err != nil {
		return nil, err
	}
	return open(path, os.O_RDWR)
}

// Prefault maps every page for writing now, so that frames meet no page faults.
// A kernel before 5.14 ignores it.
func (s *Store) Prefault() { _ = unix.Madvise(s.mapping, unix.MADV_POPULATE_WRITE) }

// Close unmaps the store.
func (s *Store) Close() (err error) {
	if s.beat != 0 && s.Check() == nil {
		s.setBeat(0)
	}
	if s.file != nil {
		err = s.file.Close()
	}
	if s.private != nil {
		err = errors.Join(err, s.private.Close())
	}
	return errors.Join(err, unix.Munmap(s.mapping))
}
