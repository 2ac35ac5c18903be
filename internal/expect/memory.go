package expect

import (
	"io"
	"os"

	"github.com/rocegen/rocegen/internal/usage"
)

// ReadMemory reads a collector's raw memory from a file, or with "-" from standard input.
// It is copied, as the collector may go on writing to the file or shorten it.
func ReadMemory(path string) ([]byte, error) {
	const mostFromPipe = 1 << 30
	file := os.Stdin
	if path != "-" {
		var err error
		if file, err = os.Open(path); err != nil {
			return nil, usage.Errorf("cannot read the raw memory: %w", err)
		}
		defer file.Close()
	}
	var memory []byte
	info, err := file.Stat()
	switch {
	case err != nil:
	case info.Size() > MaxStore:
		return nil, usage.Errorf("%s has %d bytes, and a store has at most 16 GiB", path, info.Size())
	case info.Mode().IsRegular():
		memory = make([]byte, info.Size())
		_, err = io.ReadFull(file, memory)
	default:
		memory, err = io.ReadAll(io.LimitReader(file, mostFromPipe+1))
		if len(memory) > mostFromPipe {
			return nil, usage.Errorf("more than 1 GiB came from %s; put a larger store in a file", path)
		}
	}
	if err != nil {
		return nil, usage.Errorf("cannot read the raw memory: %w", err)
	}
	return memory, nil
}
