package files

import (
	"bufio"
	"bytes"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

var gzipMagic = []byte{0x1f, 0x8b}

// IsCompressed reports whether a file that starts with these four bytes is packed with gzip or zstd.
func IsCompressed(start []byte) bool {
	const frame, skippableFrame = "\x28\xb5\x2f\xfd", "\x50\x2a\x4d\x18" // pzstd starts with the second
	return bytes.HasPrefix(start, gzipMagic) || bytes.HasPrefix(start, []byte(frame)) ||
		bytes.HasPrefix(start, []byte(skippableFrame))
}

// Decompress returns what a file that [IsCompressed] holds. The reader needs no closing.
func Decompress(in *bufio.Reader) (unpacked io.Reader, err error) {
	if start, _ := in.Peek(len(gzipMagic)); bytes.Equal(start, gzipMagic) {
		unpacked, err = gzip.NewReader(in)
	} else {
		unpacked, err = zstd.NewReader(in, zstd.WithDecoderConcurrency(1)) // which starts no goroutine
	}
	if err != nil {
		return nil, fmt.Errorf("it cannot be unpacked: %w", err)
	}
	return unpacked, nil
}
