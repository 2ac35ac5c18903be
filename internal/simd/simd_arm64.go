package simd

import "golang.org/x/sys/cpu"

func detect() []Level {
	if !cpu.ARM64.HasCRC32 {
		return nil
	}
	return []Level{CRC32}
}

// Stamp writes n frames whose PSNs differ in the low byte only. If it cannot, it writes nothing and returns false.
// icrc is the ICRC of the frame with its address, its body and that byte zero. The caller has checked the bounds.
func (f *Frame) Stamp(dst []byte, stride int, records []byte, n int, psn, icrc uint32) bool {
	if level != CRC32 || !f.Whole {
		return false
	}
	f.stride = stride
	stamp(f, &dst[0], &records[0], &f.Products.PSN[uint8(psn)], n, psn, icrc)
	return true
}

// KeyWrites writes the records of the first keys, each with 4 bytes of data.
func (k *Keyed) KeyWrites(records []byte, keys []uint32, data []byte) (done int) {
	return k.write(records, keys, data, 4)
}

// Increments writes the records of the first keys, each with an 8-byte amount.
func (k *Keyed) Increments(records []byte, keys []uint32, data []byte) (done int) {
	return k.write(records, keys, data, 8)
}

func (k *Keyed) write(records []byte, keys []uint32, data []byte, width int) (done int) {
	if level != CRC32 || len(keys) == 0 || k.SlotBits != 3 {
		return 0
	}
	keyed(k, &records[:16*k.Redundancy*len(keys)][0], &keys[0], &data[:width*len(keys)][0], len(keys), width)
	return len(keys)
}

//go:noescape
func stamp(job *Frame, frame, record *byte, psnShares *uint32, frames int, psn, icrc uint32)

//go:noescape
func keyed(job *Keyed, records *byte, keys *uint32, data *byte, n, width int)
