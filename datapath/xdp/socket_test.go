package xdp

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/host/nic"
)

func TestFrameMemoryPrefersTheNICsNode(t *testing.T) {
	if _, err := os.Stat("/proc/self/numa_maps"); err != nil {
		t.Skip("this kernel has no NUMA support")
	}
	devices := nic.PCIDevices
	defer func() { nic.PCIDevices = devices }()
	nic.PCIDevices = t.TempDir()
	if err := os.WriteFile(filepath.Join(nic.PCIDevices, "numa_node"), []byte("0\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	s := &socket{fd: -1, config: socketConfig{Interface: new(nic.Interface)}, layout: layoutFor(1500, 1024)}
	if err := s.mapMemory(); err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	mappings, err := os.ReadFile("/proc/self/numa_maps")
	if want := fmt.Sprintf("%x prefer:0", address(s.umem)); err != nil || !strings.Contains(string(mappings), want) {
		t.Errorf("no %q in %s (%v)", want, mappings, err)
	}
}
