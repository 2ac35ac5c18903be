package check

import (
	"context"
	"fmt"
	"slices"

	"github.com/rocegen/rocegen/internal/connect"
)

// original is what the rules' part of a region held before the check.
type original struct {
	// data is nil if it could not be read.
	data []byte
	// changed says that the rules may have written there since it was last put back.
	changed bool
}

// pieceLen is that of each READ and WRITE, so that neither depends on what the rules are there to try.
func (c *connection) pieceLen() int { return int(c.MTU) / 2 }

// keepOriginal READs the rules' part of a region before anything is written there. A READ that
// is refused ends the queue pair.
func (p *peer) keepOriginal(c *connection) {
	if p.originals[c.Region.Addr] != nil || p.stream.Private() {
		return
	}
	kept := new(original)
	p.originals[c.Region.Addr] = kept
	for tries := 0; p.mayRead && !c.NoResources && len(kept.data) < c.room(); {
		t := &attempt{peer: p, conn: c}
		length := min(c.pieceLen(), c.room()-len(kept.data))
		piece := payloads(t.response(c.PSN, t.read(len(kept.data), length)))
		if !t.over() && len(piece) == length {
			kept.data = append(kept.data, piece...)
			tries = 0
		} else if tries++; t.outcome != missed || tries == mostTrials || len(kept.data) == 0 && tries == 2 {
			p.mayRead = false
			kept.data = nil
		}
	}
	fate := "It has READ them, and puts them back"
	if kept.data == nil {
		fate = "It cannot READ them, so they are lost"
	}
	if len(p.originals) == 1 {
		p.notice("the check overwrites up to %d bytes at the start of the region (address %#x), and ends its queue "+
			"pairs. %s", min(c.Region.Len, uint64(mostRoom(c.MTU))), c.Region.Addr, fate)
	}
}

// errReadRefused is for a peer whose only queue pair has ended on the first READ.
var errReadRefused = fmt.Errorf("the peer %w: a READ of what the rules would overwrite has ended its only queue pair, "+
	"and nothing was written; reset it, and give --without read", connect.ErrRefused)

// noteChange comes before a queue pair is used for an attempt.
func (p *peer) noteChange(c *connection) {
	if kept := p.originals[c.Region.Addr]; kept != nil && kept.data != nil {
		kept.changed = true
	}
}

// putBack restores the region of the present queue pair, if there is one.
func (p *peer) putBack() {
	c := p.current
	if c == nil {
		return
	}
	kept := p.originals[c.Region.Addr]
	for tries := 0; kept != nil && kept.changed && tries < mostTrials && p.err == nil; tries++ {
		t := &attempt{peer: p, conn: c}
		if tries > 0 && !t.settle(p.timeout()) {
			p.drop()
			return
		}
		at := 0
		for piece := range slices.Chunk(kept.data, c.pieceLen()) {
			t.perform(t.write(at, piece))
			at += len(piece)
		}
		kept.changed = t.over()
	}
}

// putBackAtEnd restores the region on a new queue pair if need be, also after an interruption. It says
// what it has to leave.
func (p *peer) putBackAtEnd(peerAnswers bool) {
	changed := func() (addresses []uint64) {
		for address, kept := range p.originals {
			if kept.changed {
				addresses = append(addresses, address)
			}
		}
		return addresses
	}
	if peerAnswers && changed() != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(p.ctx), 2*p.timeout())
		defer cancel()
		interrupted := p.err != nil
		p.ctx, p.err = ctx, nil
		if interrupted && p.current != nil && !(&attempt{peer: p, conn: p.current}).settle(3*p.patience()) {
			p.drop()
		}
		if _, err := p.connection(); err == nil {
			p.putBack()
		}
	}
	for _, address := range changed() {
		p.notice("no queue pair was left to put back the start of the region (address %#x) after the last rule, "+
			"so it may hold that rule's bytes", address)
	}
}
