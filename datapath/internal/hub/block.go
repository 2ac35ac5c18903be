package hub

import (
	"net/netip"
	"sync/atomic"

	"github.com/rocegen/rocegen/datapath"
)

// Block is transmit memory whose frames a port can receive in place.
type Block struct {
	Mem     []byte
	holders atomic.Int32 // inboxes
}

// Free reports whether no port has frames in the block, so that it may be written again.
func (b *Block) Free() bool { return b.holders.Load() == 0 }

// Lend is DeliverAll with no copy, for frames that lie in a block. A port may change its frames, so Lend
// does nothing, and returns false, unless they have one destination and only one hub receives on that.
func Lend(hubs []*Hub, frames [][]byte, source int, block *Block) bool {
	dst := onlyDestination(frames)
	var receiver *Hub
	for _, h := range hubs {
		if !h.receivesOn(dst) {
			continue
		}
		if receiver != nil {
			return false
		}
		receiver = h
	}
	if receiver != nil {
		receiver.sort(frames, nil, source, block)
	}
	return receiver != nil
}

// onlyDestination returns the zero address if frames have several.
func onlyDestination(frames [][]byte) netip.Addr {
	only, _, _ := datapath.Classify(frames[0])
	for rest := frames[runLen(frames):]; len(rest) > 0; rest = rest[runLen(rest):] {
		if dst, _, _ := datapath.Classify(rest[0]); dst != only {
			return netip.Addr{}
		}
	}
	return only
}
