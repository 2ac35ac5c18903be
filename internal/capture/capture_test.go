package capture_test

import (
	"bytes"
	"errors"
	"io"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/rocegen/rocegen/internal/capture"
	"github.com/rocegen/rocegen/internal/e2e/capturetest"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/roce"
)

func sample() (frames [][]byte) {
	for i := range 7 {
		addr := netip.MustParseAddr([]string{"192.0.2.1", "2001:db8::1"}[i%2])
		flow := roce.Flow{Src: addr, Dst: addr.Next(), SrcPort: uint16(i)}
		frames = append(frames, roce.Encode(nil, &flow, &roce.Packet{Payload: make([]byte, 5*i)}))
	}
	return frames
}

// read calls visit for each frame, and returns nil at a clean end.
func read(in io.Reader, visit func(*capture.Frame)) error {
	r, err := capture.NewReader(in)
	for err == nil {
		var f *capture.Frame
		if f, err = r.Next(); err == nil {
			visit(f)
		} else if errors.Is(err, io.EOF) {
			return nil
		}
	}
	return err
}

func TestEveryFormGivesTheSameFrames(t *testing.T) {
	frames := sample()
	for name, file := range capturetest.Forms(frames) {
		n := 0
		err := read(iotest.OneByteReader(bytes.NewReader(file)), func(f *capture.Frame) {
			d, ok := f.UDP()
			if !bytes.Equal(f.Network, frames[n][14:]) || f.Number != uint64(n+1) || f.Cut ||
				f.Time.Sub(capturetest.Start) != time.Duration(n)*time.Millisecond ||
				!ok || d.Src.Port() != uint16(n) || d.Dst.Port() != roce.UDPPort || len(d.Payload) != 16+(5*n+3)&^3 {
				t.Errorf("%s: frame %d is %+v", name, n+1, f)
			}
			n++
		})
		if err != nil || n != len(frames) {
			t.Errorf("%s: %d frames, %v", name, n, err)
		}
	}
}

func TestACutCaptureGivesItsWholeFramesFirst(t *testing.T) {
	for name, cut := range map[string]int{"plain": 1, "pcapng": 5, "erf": 30, "gzip": 20} {
		file := capturetest.Forms(sample())[name]
		n := 0
		err := read(bytes.NewReader(file[:len(file)-cut]), func(*capture.Frame) { n++ })
		if !errors.Is(err, capture.ErrCut) || n != 6 {
			t.Errorf("%s: %d frames, %v", name, n, err)
		}
	}
}

func TestSnapLength(t *testing.T) {
	var got []bool
	err := read(bytes.NewReader(capturetest.Snapped(70, sample()[:3]...)), func(f *capture.Frame) {
		d, _ := f.UDP()
		got = append(got, f.Cut, d.Cut)
	})
	if err != nil || !slices.Equal(got, []bool{false, false, true, true, false, false}) {
		t.Error(got, err)
	}
}

func TestRefusals(t *testing.T) {
	patched := func(form string, at int, with string) string {
		file := capturetest.Forms(sample())[form]
		copy(file[at:], with)
		return string(file)
	}
	for _, c := range [][2]string{
		{"", "empty"},
		{"\x1b[2Jhello", `starts with "\x1b[2J"`},
		{string(capturetest.Gzip([]byte("hello"))), "not a capture"},
		{patched("plain", 20, "\x69"), "link type 105"},
		{patched("plain", 32, "\xff\xff\xff\x7f"), "record length of 2147483647"},
		{patched("pcapng", 4, "\xf0\xff\xff\x7f"), "record length"},
		{patched("pcapng", 8, "none"), "byte-order mark"},
	} {
		err := read(strings.NewReader(c[0]), func(*capture.Frame) { t.Error("a frame before", c[1]) })
		if !errors.Is(err, usage.Err) || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("want %q, got %v", c[1], err)
		}
	}
}

func FuzzReader(f *testing.F) {
	for _, file := range capturetest.Forms(sample()[:4]) {
		f.Add(file)
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		err := read(bytes.NewReader(file), func(f *capture.Frame) {
			d, _ := f.UDP()
			if !bytes.HasSuffix(f.Data, f.Network) || f.Length < len(f.Data) || len(d.Payload) > len(f.Network) {
				t.Errorf("%+v", f)
			}
		})
		if err != nil && !errors.Is(err, usage.Err) {
			t.Error(err)
		}
	})
}
