// Package workload owns where reports come from: the generators that anyone can
// reproduce, and the queue for reports that arrive from elsewhere. It also owns
// the rule that divides keys between senders and their queue pairs.
//
// A report passes these stages on its way to a queue pair:
//
//  1. A generator computes it. One that comes from elsewhere waits in a [Queue] for the
//     workers instead: a file's in the input queue, which has a Queue for each primitive, and a
//     translator's in the retry queue, which also takes back what a failed run left unsent.
//  2. The partitioner takes the keys of its worker's [Share], and sorts them into a batch
//     for each queue pair.
//  3. In a mix, the skew limit ([LimitSkew]) holds back a source that is ahead of the others.
//  4. With many senders, the sender's per-QP backlog sets aside the batches of a queue pair
//     that lags, so that it holds up no other.
//  5. A [dta.Writer] makes work requests of the batch. They stay in the requester's send
//     queue until they are acknowledged.
package workload

import (
	"github.com/rocegen/rocegen/internal/dta"
)

// Workload is a sequence of reports, numbered from 0.
type Workload interface {
	// Keyspace returns a number that all keys stay below if they come in long runs of
	// consecutive ones, and else 0.
	Keyspace(l *dta.Layout) uint64
	// Open returns the reader of one worker's share.
	Open(l *dta.Layout, share *Share) Source
}

// Source reads a workload for one goroutine. It never blocks.
type Source interface {
	// Next puts up to n reports in b, all numbered below limit, and reports whether
	// more may come. b may be empty, and is valid until the next call. The reports of
	// one key come in the order of their numbers; others may overtake each other.
	Next(b *Batch, limit uint64, n int) (more bool)
	// Position returns how many reports have been read or left out.
	Position() uint64
}

// Batch is some reports for one queue pair.
type Batch struct {
	dta.Reports
	// QP is the index of that queue pair.
	QP int
}

// mostBatch is the most reports in one Batch. It is a whole number of paths.
const mostBatch = 1280
