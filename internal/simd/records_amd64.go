package simd

// Describe repeats the first descriptor of a ring, stepping its address, and
// returns how many it wrote.
func Describe(ring []Descriptor, stride uint64) (done int) {
	done = eights(len(ring))
	if done > 0 {
		describe(&ring[0], done, stride)
	}
	return done
}

// Batches writes the records of Append batches of size bytes, from big-endian
// values. If it cannot, it writes nothing and returns false.
func Batches(records []byte, addr uint64, values []byte, size int) bool {
	if !vectors || size%16 != 0 {
		return false
	}
	n := len(values) / size
	batches(&records[:n*(size+16)][0], &values[0], n, size, addr)
	return true
}

// Paths writes the first record of each whole Postcarding path, stride bytes
// apart. If it cannot, it writes nothing and returns false. keys has five entries
// for each path.
func Paths(
	tables *PathTables, records []byte, stride int, keys []uint32, values []byte, base uint64, mask uint32,
) bool {
	n := len(keys) / 5
	if vectors {
		paths(tables, &records[:n*stride][0], &keys[0], &values[:20*n][0], n, stride, base, uint64(mask))
	}
	return vectors
}

// forties returns how many of n keys make whole rounds of eight paths.
func forties(n int) int { return eights(n/5) * 5 }

// CountPaths writes consecutive numbers, each five times, to the first keys.
func CountPaths(keys []uint32, first uint32) (done int) {
	done = forties(len(keys))
	if done > 0 {
		countPaths(&keys[0], done, first)
	}
	return done
}

// WholePaths returns the length of a prefix of keys that consists of groups of five equal keys.
func WholePaths(keys []uint32) (done int) {
	done = forties(len(keys))
	if done > 0 {
		done -= wholePaths(&keys[0], done)
	}
	return done
}

// Slots writes the first records, each of a slot's address and an 8-byte word.
func Slots(records []byte, indices []uint32, words []byte, base uint64, size uint32) (done int) {
	done = eights(len(indices))
	if done > 0 {
		slots(&records[:16*done][0], &indices[0], &words[:8*done][0], done, base, uint64(size))
	}
	return done
}

// Seal writes the CRC of each of n records behind the bytes that it covers, little-endian. If it cannot, it writes
// nothing and returns false.
func (s *Summing) Seal(records []byte, stride, n int) bool {
	if !vectors {
		return false
	}
	for done, d := 0, doublings; done < n; d-- {
		if some := (n - done) >> d << d; some > 0 {
			summers[d](s, &records[done*stride:][:(some-1)*stride+s.Len+4][0], stride, some)
			done += some
		}
	}
	return true
}

var summers = [...]func(job *Summing, records *byte, stride, n int){sums1, sums2, sums4}

func sums1(job *Summing, records *byte, stride, n int)
func sums2(job *Summing, records *byte, stride, n int)
func sums4(job *Summing, records *byte, stride, n int)

//go:noescape
func describe(ring *Descriptor, n int, stride uint64)

//go:noescape
func batches(records, values *byte, n, size int, addr uint64)

//go:noescape
func paths(tables *PathTables, records *byte, keys *uint32, values *byte, n, stride int, base, mask uint64)

//go:noescape
func slots(records *byte, indices *uint32, words *byte, n int, base, size uint64)

//go:noescape
func countPaths(keys *uint32, n int, first uint32)

//go:noescape
func wholePaths(keys *uint32, n int) int
