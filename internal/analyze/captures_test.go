package analyze

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/capture"
	"github.com/rocegen/rocegen/internal/decode"
	"github.com/rocegen/rocegen/internal/e2e/capturetest"
)

// decodeFile returns the frames of a capture.
func decodeFile(t *testing.T, path string) (frames []*decode.Frame) {
	file, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	r, err := capture.NewReader(bytes.NewReader(file))
	if err != nil {
		t.Fatal(err)
	}
	for c, err := r.Next(); err == nil; c, err = r.Next() {
		kept := *c
		kept.Network = slices.Clone(c.Network)
		kept.SrcMAC = slices.Clone(c.SrcMAC)
		kept.VLANs = slices.Clone(c.VLANs)
		f := new(decode.Frame)
		f.Read(&kept)
		frames = append(frames, f)
	}
	return frames
}

func analysisOfDecoded(frames []*decode.Frame) *Analysis {
	s := New()
	for _, f := range frames {
		s.Add(f)
	}
	s.Finish()
	return s
}

func TestCases(t *testing.T) {
	for name, c := range map[string]struct {
		frames      uint64
		kinds, text string
	}{
		"same-first-psn":      {10, "", ""},
		"ack-recorded-first":  {2, "", ""},
		"send-at-capture-end": {5, "", ""},
		"flush":               {8, "", ""},
		"dc-write":            {1, "", ""},
		"native-infiniband":   {2, "", ""},
		"cut-by-sniffer":      {4, "truncated", "2 frames"},
		"reordered":           {8, "reordered", "1 frame"},
		"seen-twice":          {18, "seen_twice", "9 frames"},
		"psn-inside-read":     {9, "psn_inside_read", "a READ used up"},
		"erspan2":             {4, "gap nak", "NAK 0x60"},
		"vxlan":               {4, "gap nak", "NAK 0x60"},
		"pfc":                 {4, "pause", "20 pause frames on priority 3"},
		"dma-length":          {4, "dma_length", "DMA length is 64, and whose payload comes to 8"},
		"pkey-zero":           {4, "pkey", "P_Key of 0"},
		"hop-limit":           {4, "hop_limit", "dropped by 192.0.2.254"},
		"reads-over-grant":    {7, "nak", "3 READs or atomics open at once, where the handshake grants 2"},
	} {
		t.Run(name, func(t *testing.T) {
			s := analysisOfDecoded(decodeFile(t, capturetest.Recorded("cases/"+name)))
			expect(t, s, c.kinds, c.text)
			if s.RoCEFrames != c.frames {
				t.Errorf("%d RoCE frames, want %d", s.RoCEFrames, c.frames)
			}
		})
	}
}

func TestHealthyCapturesHaveNoFindingWhereverTheyAreCut(t *testing.T) {
	for _, path := range capturetest.Files(t) {
		faulty := func(word string) bool { return strings.Contains(filepath.Base(path), word) }
		if slices.ContainsFunc([]string{"gap", "nak", "rej", "cnp"}, faulty) {
			continue
		}
		frames := decodeFile(t, path)
		for cut := range frames {
			for _, s := range []*Analysis{analysisOfDecoded(frames[:cut]), analysisOfDecoded(frames[cut:])} {
				if len(s.Findings) > 0 {
					t.Errorf("%s, cut at frame %d: %v", path, cut, s.Findings)
				}
			}
		}
	}
}
