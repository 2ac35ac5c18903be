// Package capturetest owns the writing of captures for tests, in every form that
// package capture reads, and the way to the recorded ones.
package capturetest

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/google/gopacket/pcapgo"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
)

var be, le = binary.BigEndian, binary.LittleEndian

// Start is the time of the first frame. The others follow a millisecond apart.
var Start = time.Unix(1_700_000_000, 5000)

func timeOf(i int) time.Time { return Start.Add(time.Duration(i) * time.Millisecond) }

// Pcap returns a plain pcap file of Ethernet frames.
func Pcap(frames ...[]byte) []byte { return Snapped(1<<18, frames...) }

// Snapped is Pcap with a snap length.
func Snapped(snapLen int, frames ...[]byte) []byte {
	return pcap(le, time.Microsecond, 1, snapLen, frames)
}

func words(order binary.AppendByteOrder, b []byte, values ...int) []byte {
	for _, v := range values {
		b = order.AppendUint32(b, uint32(v))
	}
	return b
}

func pcap(order binary.AppendByteOrder, unit time.Duration, link, snapLen int, frames [][]byte) []byte {
	magic := 0xa1b2c3d4
	if unit == time.Nanosecond {
		magic = 0xa1b23c4d
	}
	b := words(order, nil, magic)
	b = words(order, order.AppendUint16(order.AppendUint16(b, 2), 4), 0, 0, snapLen, link)
	for i, frame := range frames {
		at := timeOf(i)
		kept := min(snapLen, len(frame))
		b = append(words(order, b, int(at.Unix()), at.Nanosecond()/int(unit), kept, len(frame)), frame[:kept]...)
	}
	return b
}

// pcapng starts a section of the other byte order every three frames, and takes
// turns between an Ethernet interface and a cooked one with a finer clock.
func pcapng(frames [][]byte) (b []byte) {
	var order binary.AppendByteOrder
	block := func(kind int, body []byte) {
		body = append(body, make([]byte, -len(body)&3)...)
		b = words(order, append(words(order, b, kind, len(body)+12), body...), len(body)+12)
	}
	halves := func(b []byte, x, y uint16) []byte { return order.AppendUint16(order.AppendUint16(b, x), y) }
	for i, frame := range frames {
		if i%3 == 0 {
			order = []binary.AppendByteOrder{le, be}[i/3%2]
			block(0x0a0d0d0a, words(order, halves(words(order, nil, 0x1a2b3c4d), 1, 0), -1, -1))
			block(1, words(order, halves(nil, 1, 0), 0))
			block(4, make([]byte, 4)) // no names
			block(1, append(halves(words(order, halves(nil, 276, 0), 0), 9, 1), 9))
		}
		ticks := int(timeOf(i).UnixMicro())
		if i%2 == 1 {
			frame = cooked2(frame)
			ticks = int(timeOf(i).UnixNano())
		}
		block(6, append(words(order, nil, i%2, ticks>>32, ticks, len(frame), len(frame)), frame...))
	}
	return b
}

func cooked2(f []byte) []byte {
	return slices.Concat(f[12:14], []byte{0, 0, 0, 0, 0, 2, 0, 1, 0, 6}, f[6:12], []byte{0, 0}, f[14:])
}

func erf(f []byte) []byte {
	header := be.AppendUint16(append(make([]byte, 8), 0x82, 4), uint16(26+len(f)))
	return slices.Concat(be.AppendUint16(append(header, 0, 0), uint16(len(f))), make([]byte, 8+2), f)
}

func untagged(f []byte) []byte {
	for f = f[12:]; be.Uint16(f) == 0x8100; {
		f = f[4:]
	}
	return f[2:]
}

// Gzip compresses a file.
func Gzip(file []byte) []byte {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write(file) // a buffer takes everything
	_ = w.Close()
	return b.Bytes()
}

// Forms returns captures of the same Ethernet frames, by the name of their form.
// The form "raw" keeps no EtherType, and so cannot carry RoCEv1.
func Forms(frames [][]byte) map[string][]byte {
	as := func(link int, rewrite func([]byte) []byte) []byte {
		var rewritten [][]byte
		for _, f := range frames {
			rewritten = append(rewritten, rewrite(f))
		}
		return pcap(le, time.Microsecond, link, 1<<18, rewritten)
	}
	return map[string][]byte{
		"plain":                  Pcap(frames...),
		"big-endian nanoseconds": pcap(be, time.Nanosecond, 1, 1<<18, frames),
		"gzip":                   Gzip(Pcap(frames...)),
		"zstd":                   Zstd(Pcap(frames...)),
		"pcapng":                 pcapng(frames),
		"pcapng gzip":            Gzip(pcapng(frames)),
		"raw":                    as(101, untagged),
		"cooked": as(113, func(f []byte) []byte {
			return slices.Concat([]byte{0, 0, 0, 1, 0, 6}, f[6:12], []byte{0, 0}, f[12:])
		}),
		"cooked v2": as(276, cooked2),
		"erf":       as(197, erf),
		"double-tagged": as(1, func(f []byte) []byte {
			return slices.Concat(f[:12], []byte{0x88, 0xa8, 0, 5, 0x81, 0, 0, 7}, f[12:])
		}),
	}
}

// Files returns the captures in the project's testdata, and those in the directory
// that ROCEGEN_CAPTURES names, if it is set.
func Files(t testing.TB) []string {
	t.Helper()
	files, _ := filepath.Glob(Recorded("*"))
	if dir := os.Getenv("ROCEGEN_CAPTURES"); dir != "" {
		public, _ := filepath.Glob(filepath.Join(dir, "*.pcap"))
		files = append(files, public...)
	}
	if len(files) == 0 {
		t.Fatal("there are no captures")
	}
	return files
}

// Recorded returns the path of a capture from the project's own lab.
func Recorded(name string) string {
	return filepath.Join(labtest.Root(), "testdata", "captures", name+".pcap")
}

// Frames returns the frames of a pcap file, as gopacket reads them.
func Frames(t testing.TB, path string) (frames [][]byte) {
	t.Helper()
	file, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	r, err := pcapgo.NewReader(bytes.NewReader(file))
	for err == nil {
		var frame []byte
		if frame, _, err = r.ReadPacketData(); err == nil {
			frames = append(frames, frame)
		}
	}
	if !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	return frames
}
