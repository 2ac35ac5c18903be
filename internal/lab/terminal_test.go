package lab

import (
	"bytes"
	"io"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// However the output is cut into reads, the mark is taken out and all else is passed on.
func FuzzTerminal(f *testing.F) {
	f.Add([]byte("get\x1e re"), []byte("ady\x1e"), uint8(1))
	f.Add([]byte("ready\n"), []byte(""), uint8(200))
	f.Add([]byte("no"), []byte("thing\n"), uint8(5))
	f.Fuzz(func(t *testing.T, before, after []byte, piece uint8) {
		var out bytes.Buffer
		from, to := io.Pipe()
		terminal := watch(from, &out, "ready")
		for part := range slices.Chunk(slices.Concat(before, []byte(terminal.mark+"139\n"), after), 1+int(piece)) {
			_, _ = to.Write(part)
		}
		_ = to.Close()
		<-terminal.closed
		all := string(before) + string(after)
		if got := out.String(); len(all) < 1<<16 && got != all && got != all+"\n" {
			t.Errorf("passed on %q, not %q", got, all)
		}
		if terminal.status != 139 || !happened(terminal.failed) ||
			terminal.isReady() != strings.Contains(all, "ready") {
			t.Errorf("status %d, ready %v", terminal.status, terminal.isReady())
		}
	})
}

func TestQuotedWordsStayText(t *testing.T) {
	const word = "it's $(false) `x` \\ \"\n*"
	if out, err := exec.Command("sh", "-c", "printf %s "+quoted(word)).Output(); err != nil || string(out) != word {
		t.Errorf("%q, %v", out, err)
	}
}
