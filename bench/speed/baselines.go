package main

import (
	"bytes"
	"embed"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"net"
	"time"

	"github.com/asavie/xdp"
	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/internal/lab"
)

//go:embed baselines
var sources embed.FS

// The baselines in Go. Each runs in a process of its own, as rocegen does, and
// returns frames a second.
var baselines = map[string]func() (float64, error){
	"plain": plainFrames, "copy": copyAndCRC, "store": storeAndCRC, "asavie": asavieLoop,
}

// plainFrames builds Key-Write frames for the baseline: a template, the fields, and
// three calls of hash/crc32.
func plainFrames() (float64, error) {
	const frames, buffers, stride = 3_000_000, 2048, 2048
	ring := make([]byte, buffers*stride)
	template := make([]byte, 82)
	var key [5]byte
	var masked [72]byte
	clear(ring) // page faults are no part of it
	start := time.Now()
	for i := range uint32(frames) {
		frame := ring[i%buffers*stride:][:82]
		copy(frame, template)
		binary.LittleEndian.PutUint32(key[:], i/2)
		key[4] = byte(i % 2)
		binary.BigEndian.PutUint32(frame[50:], i&0xffffff)
		binary.BigEndian.PutUint64(frame[54:], 8*uint64(crc32.ChecksumIEEE(key[:])%(1<<20)))
		binary.LittleEndian.PutUint32(frame[70:], crc32.ChecksumIEEE(key[:4]))
		binary.BigEndian.PutUint32(frame[74:], i/2)
		copy(masked[8:], frame[14:78])
		for _, at := range [...]int{0, 1, 2, 3, 4, 5, 6, 7, 9, 16, 18, 19, 34, 35, 40} {
			masked[at] = 0xff
		}
		binary.LittleEndian.PutUint32(frame[78:], crc32.ChecksumIEEE(masked[:]))
	}
	return frames / time.Since(start).Seconds(), nil
}

// copyAndCRC copies 4096 bytes into a ring like the null backend's, and takes
// their CRC. It builds no header.
func copyAndCRC() (float64, error) {
	const frames, buffers, stride, header, size = 500_000, 512, 8192, 70, 4096
	ring := make([]byte, buffers*stride)
	payload := make([]byte, size)
	clear(ring)
	start := time.Now()
	for i := range frames {
		frame := ring[i%buffers*stride+header:]
		copy(frame, payload)
		binary.LittleEndian.PutUint32(frame[size:], crc32.ChecksumIEEE(payload))
	}
	return frames / time.Since(start).Seconds(), nil
}

// storeAndCRC copies messages of 4096 bytes into a region of 64 MiB, and takes their CRC there.
func storeAndCRC() (float64, error) {
	const messages, size, slots = 400_000, 4096, 16384
	message, region := bytes.Repeat([]byte{7}, size), bytes.Repeat([]byte{1}, size*slots)
	start := time.Now()
	for i := range messages {
		slot := region[i%slots*size:][:size]
		copy(slot, message)
		message[0] = byte(crc32.ChecksumIEEE(slot))
	}
	return messages / time.Since(start).Seconds(), nil
}

// asavieLoop sends one constant frame through github.com/asavie/xdp.
func asavieLoop() (float64, error) {
	const ring, batch = 2048, 32
	iface, err := net.InterfaceByName(lab.Interface)
	if err != nil {
		return 0, err
	}
	xdp.DefaultSocketFlags = unix.XDP_COPY
	options := xdp.SocketOptions{
		NumFrames: ring, FrameSize: 2048,
		FillRingNumDescs: ring, CompletionRingNumDescs: ring, RxRingNumDescs: ring, TxRingNumDescs: ring,
	}
	socket, err := xdp.NewSocket(iface.Index, 0, &options)
	for try := 0; err != nil && try < 100; try++ { // the last process's socket lingers
		time.Sleep(20 * time.Millisecond)
		socket, err = xdp.NewSocket(iface.Index, 0, &options)
	}
	if err != nil {
		return 0, fmt.Errorf("asavie/xdp: %w", err)
	}
	descs := socket.GetDescs(batch)
	for i := range descs {
		descs[i].Len = 82
		copy(socket.GetFrame(descs[i]), []byte{2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1, 8, 0, 0x45})
	}
	completed := 0
	start := time.Now()
	for time.Since(start) < 500*time.Millisecond {
		socket.Transmit(descs)
		n := socket.NumCompleted()
		socket.Complete(n)
		completed += n
	}
	return float64(completed) / time.Since(start).Seconds(), nil
}
