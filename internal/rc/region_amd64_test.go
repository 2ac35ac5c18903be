package rc

import (
	"encoding/binary"
	"sync/atomic"
	"testing"
	"unsafe"
)

// word reads as another process would, which no race detector sees.
//
//go:norace
//go:noinline
func word(mem []byte, at int) uint64 { return *(*uint64)(unsafe.Pointer(&mem[at])) }

// A program that polls for a short WRITE, as for a ring's tail, then reads what came before it.
func TestNoWriteIsSeenBeforeAnEarlierOne(t *testing.T) {
	const size, flagAt, rounds = 1024, 8192, 200_000
	r, mem := streaming(t)
	var ended atomic.Bool
	early := make(chan int)
	go func() {
		n := 0
		for !ended.Load() {
			if flag := word(mem, flagAt); word(mem, size-8) < flag {
				n++
			}
		}
		early <- n
	}()
	payload := make([]byte, size)
	for round := range uint64(rounds) {
		binary.NativeEndian.PutUint64(payload[size-8:], round)
		execute(t, r, 0, payload)
		execute(t, r, flagAt, payload[size-8:])
	}
	ended.Store(true)
	if n := <-early; n > 0 {
		t.Errorf("the second WRITE was seen before the first %d times", n)
	}
}
