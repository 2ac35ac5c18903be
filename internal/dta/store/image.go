package store

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
)

// OpenImage maps the raw memory of another collector for reading. Its length gives
// the layout's slots. An image has no cursor, so it is no List.
func OpenImage(path string, l dta.Layout) (_ *Store, err error) {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, usage.Mark(err)
	}
	defer closeOnError(file, &err)
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil, usage.Errorf("%s is no regular file; save the image to one", path)
	}
	start := make([]byte, len(magic))
	if n, _ := file.ReadAt(start, 0); string(start[:n]) == magic {
		return nil, usage.Errorf("%s is a rocegen store and no raw image; name its directory with %v",
			path, option.StoreDir)
	}
	if err = l.Fit(uint64(info.Size())); err == nil && l.Len() != uint64(info.Size()) {
		err = fmt.Errorf("its %d bytes are no whole number of %v slots of %d bytes",
			info.Size(), l.Primitive, l.SlotLen())
	}
	if err != nil {
		return nil, usage.Errorf(
			"cannot use %s: %w; check that the image is whole, and the primitive and %v",
			path, err, option.StoreSizeOf(l.Primitive))
	}
	mapping, err := unix.Mmap(int(file.Fd()), 0, int(l.Len()), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("map %s: %w", path, err)
	}
	return &Store{Layout: l, Mem: mapping, mapping: mapping, file: file}, nil
}
