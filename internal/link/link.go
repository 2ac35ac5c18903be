// Package link forwards the arena to bench/speed, until that imports package memory.
package link

import "github.com/rocegen/rocegen/datapath/memory"

// Arena lends transmit buffers.
type Arena = memory.Arena

// NewHeapArena returns an arena.
func NewHeapArena() Arena { return memory.NewArena() }
