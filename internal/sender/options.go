package sender

import (
	"cmp"
	"time"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/roce"
	"github.com/rocegen/rocegen/scenario"
)

// StreamOptions says which store to connect to and how to write to it. The zero
// value of each field means its default.
type StreamOptions struct {
	Shape
	// Connector is that of the peer DTA by default.
	Connector Connector
	// Port is that of the store, or of the first list.
	Port  uint16
	Lists int
	// QPs is by default one for each queue, or for each of many senders. Append has one for each list.
	QPs   int
	Shard scenario.Shard
	// RegionLen overrides the length that the collector tells.
	RegionLen uint64
	// Settle is the wait between the collector's SEND and the first WRITE. It is
	// StockSettle for DTA's own collector by default, and else 0.
	Settle *time.Duration
	// LocalQPN is for a stream of one queue pair.
	LocalQPN roce.QPN
	// Verify keeps what is written, for Stream.Verify.
	Verify bool
	// Overwrite lets the stream write over what a store holds, where it would else take a
	// private copy or refuse.
	Overwrite bool
	// Head is the slot at which a list starts, if its collector tells none.
	Head *uint64
	// Test says that the reports are no telemetry, whatever their primitive.
	Test bool
	// Apart keeps a sender that stalls or fails from stopping those at the link's other addresses.
	Apart bool
	// Reliable starts the stream with that transport, in place of the sender's.
	Reliable bool
	// AnySize lets the shape's size differ from the store's, which leaves that unreadable.
	AnySize bool
	// AnyPrimitive says that the user has named none, so that a capture gives all its reports.
	AnyPrimitive bool
	// OneStore says that the user has named one store's port or queue pair, so that no other may join.
	OneStore bool
	// Bare skips all checks of the store: the stream will send nothing.
	Bare bool
	// ForOthers says that a Bare stream's connection is left to senders that may tell nothing of their reports.
	ForOthers bool
	// joins says that the stream is one of several for a mix, which use the queues together.
	joins bool
}

func (o *StreamOptions) connector() Connector {
	if o.Connector == nil {
		return DTA.Connector()
	}
	return o.Connector
}

// FirstPort returns the RDMA-CM port of the store, or of the first list.
func (o *StreamOptions) FirstPort() uint16 { return cmp.Or(o.Port, o.connector().port(o.Primitive)) }

// Check says what is wrong with the options, as far as that is known without the
// collector.
func (o *StreamOptions) Check(with *Options) error {
	switch {
	case o.QPs < 0 || o.QPs > MaxQPs:
		return usage.Errorf("%v is from 1 to %d, not %d", option.QueuePairs, MaxQPs, o.QPs)
	case o.Lists < 0 || o.Lists > dta.MaxLists:
		return usage.Errorf("%v is from 1 to %d, not %d", option.Lists, dta.MaxLists, o.Lists)
	case int(o.Port)+o.Lists > 1<<16:
		return usage.Errorf("%d lists from port %d go past port 65535; lower %v or %v",
			o.Lists, o.Port, option.Port, option.Lists)
	case o.Primitive.Traits().Lists && max(1, o.Lists) <= o.Shard.Index:
		return usage.Errorf("a list has one writer, so %d lists leave none for shard %d; raise %v",
			max(1, o.Lists), o.Shard.Index, option.Lists)
	}
	if err := o.checkSources(with); err != nil {
		return err
	}
	if o.LocalQPN != 0 {
		if err := o.checkOneQueuePair(); err != nil {
			return err
		}
		if len(with.Link.Queues) > 1 && o.QPs == 0 && !o.Primitive.Traits().Lists && o.connector() == DTA.Connector() {
			return usage.Errorf("%v names one queue pair, and each of %v would have its own; "+
				"drop one of them", option.LocalQPN, option.Queues)
		}
	}
	return cmp.Or(o.connector().check(o, with), o.check(o.Verify), o.checkJoining(o.Mix, with))
}
