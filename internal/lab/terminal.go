package lab

import (
	"bytes"
	"crypto/rand"
	"io"
	"strconv"
	"sync"
)

// terminal follows the guest command's output, in which supervise.sh puts a mark and
// the exit status. Each channel is closed when its event has happened.
type terminal struct {
	mark string
	// failed follows exited if the status is not 0.
	ready, exited, failed, closed chan struct{}
	// status is valid after exited, and tail, the last of the output, after closed.
	status int
	tail   []byte

	mutex    sync.Mutex // for the reader of the output, against expectExit and renew
	expected bool       // the command is being ended, so its status is no failure

	out       io.Writer
	readyText []byte
	// line waits for its end, as the host command writes to the same place.
	line []byte
}

const markStart = '\x1e'

// watch copies the output to out until it ends, and looks for readyText unless that is "".
func watch(from io.ReadCloser, out io.Writer, readyText string) *terminal {
	t := &terminal{
		mark: string(markStart) + rand.Text(), out: out, readyText: []byte(readyText),
		ready: make(chan struct{}), exited: make(chan struct{}),
		failed: make(chan struct{}), closed: make(chan struct{}),
	}
	go func() {
		defer close(t.closed)
		defer from.Close()
		defer t.flush()
		var pending []byte
		buffer := make([]byte, 4096)
		for {
			n, err := from.Read(buffer)
			t.mutex.Lock()
			pending = t.take(append(pending, buffer[:n]...))
			t.mutex.Unlock()
			if err != nil {
				return
			}
		}
	}()
	return t
}

// expectExit is called before the lab itself ends the command.
func (t *terminal) expectExit() {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.expected = true
}

// renew is called between the end of the command and its next start.
func (t *terminal) renew() {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.ready, t.exited, t.tail, t.expected = make(chan struct{}), make(chan struct{}), nil, false
}

// take handles output, and returns the end of it that may be the start of the mark's line.
func (t *terminal) take(b []byte) (pending []byte) {
	for {
		at := bytes.IndexByte(b, markStart)
		if at < 0 || happened(t.exited) {
			t.show(b)
			return nil
		}
		t.show(b[:at])
		b = b[at:]
		rest, marked := bytes.CutPrefix(b, []byte(t.mark))
		status, after, whole := bytes.Cut(rest, []byte("\n"))
		switch {
		case marked && whole:
			t.exit(string(bytes.TrimSpace(status)))
			b = after
		case marked || bytes.HasPrefix([]byte(t.mark), b):
			return b
		default:
			t.show(b[:1])
			b = b[1:]
		}
	}
}

func (t *terminal) exit(status string) {
	var err error
	if t.status, err = strconv.Atoi(status); err != nil {
		t.status = 1
	}
	close(t.exited)
	if t.status != 0 && !t.expected && !happened(t.failed) {
		close(t.failed)
	}
}

func (t *terminal) show(b []byte) {
	const kept, longestLine = 400, 1 << 16
	if len(b) == 0 {
		return
	}
	t.line = append(t.line, b...)
	if end := bytes.LastIndexByte(t.line, '\n'); end >= 0 {
		_, _ = t.out.Write(t.line[:end+1]) // the lab goes on without a reader
		t.line = t.line[end+1:]
	}
	if len(t.line) > longestLine {
		t.flush()
	}
	t.tail = append(t.tail, b...)
	if len(t.readyText) > 0 && !t.isReady() && bytes.Contains(t.tail, t.readyText) {
		close(t.ready)
	}
	t.tail = t.tail[max(0, len(t.tail)-max(kept, len(t.readyText))):]
}

func (t *terminal) flush() {
	if len(t.line) > 0 {
		_, _ = t.out.Write(append(t.line, '\n')) // the lab goes on without a reader
		t.line = nil
	}
}

func (t *terminal) isReady() bool { return happened(t.ready) }

func happened(event <-chan struct{}) bool {
	select {
	case <-event:
		return true
	default:
		return false
	}
}
