// Package link owns what the back ends of package datapath share: the queue that
// each provides, the arena of transmit buffers, and the sorting of frames by claim.
package link

import "github.com/rocegen/rocegen/datapath"

// Queue is what a back end provides: one socket on one NIC queue.
type Queue interface {
	datapath.Frames
	// FD returns a descriptor that polls readable when Receive has frames, or -1.
	FD() int
	Close() error
}
