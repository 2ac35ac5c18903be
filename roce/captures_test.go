package roce

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/gopacket/pcapgo"
)

// TestPublicCaptures reads traffic of other stacks from the directory that
// ROCEGEN_CAPTURES names. Its expected.tsv gives each file's counts.
func TestPublicCaptures(t *testing.T) {
	dir := os.Getenv("ROCEGEN_CAPTURES")
	if dir == "" {
		t.Skip("ROCEGEN_CAPTURES is not set")
	}
	table, err := os.ReadFile(filepath.Join(dir, "expected.tsv"))
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range strings.Split(strings.TrimSpace(string(table)), "\n")[1:] {
		name, _, _ := strings.Cut(row, "\t")
		frames, valid := checkCapture(t, filepath.Join(dir, name))
		if got := fmt.Sprintf("%s\t%d\t%d", name, frames, valid); got != row {
			t.Errorf("got %q, want %q", got, row)
		}
	}
}

func checkCapture(t *testing.T, path string) (frames, valid int) {
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	reader, err := pcapgo.NewReader(file)
	if err != nil {
		t.Fatal(err)
	}
	for ; ; frames++ {
		b, _, err := reader.ReadPacketData()
		if err != nil {
			return frames, valid
		}
		var f Frame
		if Parse(b, &f) != Accepted || !f.ValidICRC() {
			continue
		}
		valid++
		f.Covered[len(f.Covered)-1] ^= 1
		if f.ValidICRC() {
			t.Errorf("%s, frame %d: valid with a flipped bit", path, frames+1)
		}
	}
}
