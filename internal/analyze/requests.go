package analyze

import (
	"slices"
	"time"

	"github.com/rocegen/rocegen/internal/decode"
	"github.com/rocegen/rocegen/roce"
)

const (
	// mostHoles and mostFetches bound what a flow remembers. A handshake grants at most 255 READs.
	mostHoles, mostFetches = 64, 256
	// reorderTime is how late a frame may come and still count as reordered. A later one waited for a timer.
	reorderTime = 10 * time.Millisecond
	// nearStart is how far past the advertised PSN a first request may be and still count as following a gap.
	nearStart = 64
)

// requests is what the PSNs of a flow's requests tell.
type requests struct {
	started        bool
	searching      bool // see takeProbe
	firstPSN, next roce.PSN
	slack          int   // further PSNs that a READ at an unknown MTU may have taken
	position       int64 // next, counted from firstPSN with no wrap
	message        message
	holes          []hole
	fetches        []fetch // the latest READs and atomics
	waits          waits

	gaps, resends, reordered, insideRead, wrongStart tally
	oversized                                        oversized
}

// hole is a run of PSNs that were skipped, and may yet come.
type hole struct {
	psn           roce.PSN
	span, missing int
	frame         uint64 // that came after it
	at            time.Time
}

// fetch is a request that is answered with data, and the PSNs that it is sure to take.
type fetch struct {
	psn    roce.PSN
	span   int
	target Region
	read   bool
}

// message is the state of the message that a flow is sending.
type message struct {
	known           bool // the frame before the next PSN was seen
	latest          roce.Opcode
	sized           bool   // it is a WRITE whose first frame was seen
	length, carried uint64 // bytes
}

// after returns the length of the WRITE that f belongs to and what it has carried with f, if both are known.
func (m *message) after(f *decode.Frame) (length, carried uint64, sized bool) {
	if f.Like.Is(roce.StartsMessage) {
		length, sized = uint64(f.RETH.Length), true
	} else {
		length, carried, sized = m.length, m.carried, m.sized && !m.latest.Is(roce.EndsMessage)
	}
	if !sized || !f.HasHeaders || !f.Like.Is(roce.IsWrite) {
		return 0, 0, false
	}
	return length, carried + uint64(f.PayloadLen()), true
}

func isRead(f *decode.Frame) bool { return f.Like == roce.ReadRequest && f.Opcode != decode.Flush }

func fetches(f *decode.Frame) bool {
	return f.Like == roce.ReadRequest || f.Like.Is(roce.HasAtomicETH) || f.Opcode == decode.AtomicWrite
}

// targetOf returns the memory that a request names.
func targetOf(f *decode.Frame) (Region, bool) {
	switch {
	case f.HasHeaders && f.Like.Is(roce.HasRETH):
		return Region{f.RETH.Addr, uint64(f.RETH.Length), f.RETH.RKey}, true
	case f.HasHeaders && f.Like.Is(roce.HasAtomicETH):
		return Region{f.Atomic.Addr, 8, f.Atomic.RKey}, true
	}
	return Region{}, false
}

// pathMTU returns that of the handshake, or else the largest.
func (flow *Flow) pathMTU() (mtu roce.MTU, known bool) {
	if c := flow.connection; c != nil && c.MTU.Valid() {
		return c.MTU, true
	}
	return roce.MaxMTU, false
}

// request follows the PSNs of the flow's requests.
func (flow *Flow) request(f *decode.Frame) {
	if flow.takeProbe(f) {
		return
	}
	if !flow.started {
		flow.start(f)
	}
	ahead := f.PSN.Sub(flow.next)
	if ahead < 0 {
		flow.behind(f)
		return
	}
	if ahead > flow.slack {
		flow.message = message{}
		flow.openHole(hole{flow.next, ahead, ahead - flow.slack, f.Captured.Number, f.Captured.Time})
	}
	if f.HasHeaders {
		flow.applyRequestRules(f)
		if f.Opcode.Transport() == roce.UC {
			flow.oversized.add(f)
		}
	}
	if target, ok := targetOf(f); ok {
		flow.touch(target)
	}
	flow.advance(f)
}

// takeProbe reports whether f only asks which PSN the responder expects, as an empty WRITE out of sequence does.
// One just behind is answered by an ACK. One far off starts a search, which is answered by a NAK.
func (flow *Flow) takeProbe(f *decode.Frame) bool {
	const far = 1 << 16
	if f.Opcode != roce.WriteOnly || f.PayloadLen() > 0 || f.HasHeaders && f.RETH.Length > 0 {
		flow.setSearching(false)
		return false
	}
	ahead := f.PSN.Sub(flow.next)
	if !flow.started && flow.connection == nil || ahead > far || ahead < -far {
		flow.setSearching(true)
		return true
	}
	return ahead < flow.slack || flow.searching && ahead > flow.slack
}

func (flow *Flow) setSearching(searching bool) {
	switch {
	case searching && !flow.searching:
		flow.forth.searching++
	case !searching && flow.searching:
		flow.forth.searching--
	}
	flow.searching = searching
}

// answersSearch reports whether a sequence NAK in this flow is what a probe asked for.
func (flow *Flow) answersSearch() bool {
	if flow.peer != nil {
		return flow.peer.searching
	}
	return flow.back.searching > 0
}

func (flow *Flow) start(f *decode.Frame) {
	flow.started = true
	flow.firstPSN = f.PSN
	c := flow.connection
	if c == nil {
		flow.next = f.PSN
		return
	}
	ahead := f.PSN.Sub(flow.next)
	if ahead < 0 || ahead > nearStart || ahead > 0 && (f.PSN == c.ClientPSN || f.PSN == c.ServerPSN) {
		flow.wrongStart.add(f)
		flow.next = f.PSN
		return
	}
	flow.message = message{known: true, latest: roce.SendOnly} // none is open
}

// advance moves the expected PSN past a request. A READ takes one PSN for each frame of its response.
func (flow *Flow) advance(f *decode.Frame) {
	span := 1
	flow.slack = 0
	switch mtu, known := flow.pathMTU(); {
	case !isRead(f):
	case !f.HasHeaders:
		flow.slack = roce.Mask24
	case known:
		span = mtu.Frames(int(f.RETH.Length))
	default:
		span = mtu.Frames(int(f.RETH.Length))
		flow.slack = roce.MinMTU.Frames(int(f.RETH.Length)) - span
	}
	flow.position += int64(f.PSN.Sub(flow.next))
	if f.Like.Transport() == roce.RC && (f.AckReq || fetches(f)) {
		flow.waits.add(f, flow.position)
	}
	flow.position += int64(span)
	flow.next = f.PSN.Add(span)
	m := &flow.message
	m.length, m.carried, m.sized = m.after(f)
	m.known, m.latest = true, f.Like
	if fetches(f) {
		target, _ := targetOf(f)
		kept := flow.fetches[max(0, len(flow.fetches)+1-mostFetches):]
		flow.fetches = slices.Insert(kept, len(kept), fetch{f.PSN, span, target, isRead(f)})
	}
}

// behind sorts a request whose PSN is behind the latest: it is late, it is new and misnumbered, or it is a resend.
func (flow *Flow) behind(f *decode.Frame) {
	switch {
	case flow.fillHole(f):
		flow.reordered.add(f)
	case slices.ContainsFunc(flow.fetches, func(earlier fetch) bool { return earlier.usedUp(f) }):
		flow.insideRead.add(f)
	default:
		flow.resends.add(f)
		flow.waits.repeat(f)
	}
}

// usedUp reports whether f has a PSN of this READ, and does not ask for the same data again.
func (earlier fetch) usedUp(f *decode.Frame) bool {
	if offset := f.PSN.Sub(earlier.psn); !earlier.read || offset < 0 || offset >= earlier.span {
		return false
	}
	return !isRead(f) || f.HasHeaders && f.RETH.Addr-earlier.target.Addr > earlier.target.Len
}

func (flow *Flow) openHole(h hole) {
	if len(flow.holes) == mostHoles {
		flow.closeHoles(1)
	}
	flow.holes = append(flow.holes, h)
}

// closeHoles counts the n oldest holes as gaps.
func (flow *Flow) closeHoles(n int) {
	for _, h := range flow.holes[:n] {
		flow.gaps.addNumber(h.frame)
	}
	flow.holes = slices.Delete(flow.holes, 0, n)
}

// fillHole reports whether f was only overtaken: its PSN was skipped a moment ago, and no NAK has asked for it since.
func (flow *Flow) fillHole(f *decode.Frame) bool {
	for i := range flow.holes {
		h := &flow.holes[i]
		if offset := f.PSN.Sub(h.psn); offset < 0 || offset >= h.span {
			continue
		}
		if flow.lastSequenceNAK() > h.frame || f.Captured.Time.Sub(h.at) > reorderTime {
			return false
		}
		h.missing--
		if mtu, _ := flow.pathMTU(); isRead(f) && f.HasHeaders {
			h.missing -= mtu.Frames(int(f.RETH.Length)) - 1
		}
		if h.missing <= 0 {
			flow.holes = slices.Delete(flow.holes, i, i+1)
		}
		return true
	}
	return false
}

// lastSequenceNAK returns the number of the latest frame that may have asked this flow to send again, or 0.
func (flow *Flow) lastSequenceNAK() uint64 {
	if flow.peer != nil {
		return flow.peer.answers.sequenceNAK
	}
	return flow.back.sequenceNAK
}
