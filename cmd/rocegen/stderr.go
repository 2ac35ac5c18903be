package main

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// messages is standard error. On a terminal its last line may be a live one,
// which messages push aside; a pipe gets plain lines only. A reader that stalls
// holds up no caller: messages wait in a queue, and past its end they are counted.
type messages struct {
	terminal bool
	queue    chan message

	mutex   sync.Mutex
	showing bool
	dropped int
	// written is closed once the latest message in the queue is out.
	written chan struct{}
}

type message struct {
	text    string
	written chan struct{}
}

var stderr = newMessages(os.Stderr, term.IsTerminal(int(os.Stderr.Fd())) && os.Getenv("TERM") != "dumb")

const (
	eraseLine      = "\r\x1b[K"
	queuedMessages = 1024
)

func newMessages(w io.Writer, terminal bool) *messages {
	m := &messages{terminal: terminal, queue: make(chan message, queuedMessages), written: make(chan struct{})}
	close(m.written)
	go func() {
		for next := range m.queue {
			_, _ = io.WriteString(w, next.text) // there is nowhere left to tell of a failure
			close(next.written)
		}
	}()
	return m
}

// put queues text. While the reader keeps up, it waits for the text to be out, which keeps
// it in order with standard output. The caller holds the mutex.
func (m *messages) put(text string) {
	var patience time.Duration
	select {
	case <-m.written:
		patience = 50 * time.Millisecond
	default:
	}
	if m.dropped > 0 {
		text = fmt.Sprintf("rocegen: %d messages were dropped, as standard error was not read\n%s", m.dropped, text)
	}
	next := message{text, make(chan struct{})}
	select {
	case m.queue <- next:
		m.dropped = 0
		m.written = next.written
		m.await(patience)
	default:
		m.dropped++
	}
}

func (m *messages) await(patience time.Duration) {
	select {
	case <-m.written:
	case <-time.After(patience):
	}
}

// flush gives a slow reader a last chance before the process ends.
func (m *messages) flush() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.await(2 * time.Second)
}

// Write prints text in the place of the live line.
func (m *messages) Write(text []byte) (int, error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	erase := ""
	if m.showing {
		erase = eraseLine
	}
	m.showing = false
	m.put(erase + string(text))
	return len(text), nil
}

// line prints a line with nothing before it.
func (m *messages) line(text string) { fmt.Fprintln(escaping{m}, text) }

// notice prints a message under the program's name.
func (m *messages) notice(text string) { m.line("rocegen: " + oneLine(text)) }

// show replaces the live line. It does nothing on a pipe, or on a terminal that is behind.
func (m *messages) show(text string) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if !m.terminal || text == "" && !m.showing || text != "" && len(m.queue) > 0 {
		return
	}
	if width, _, err := term.GetSize(int(os.Stderr.Fd())); err == nil && width > 1 && len(text) >= width {
		text = text[:width-1] // a line that wraps cannot be erased
	}
	m.put(eraseLine + text)
	m.showing = text != ""
}

// live keeps the live line up to date from render, until stop is called.
func (m *messages) live(render func(elapsed time.Duration) string) (stop func()) {
	if !m.terminal {
		return func() {}
	}
	stopTicking := every(250*time.Millisecond, func(elapsed time.Duration) { m.show(render(elapsed)) })
	return func() {
		stopTicking()
		m.show("")
	}
}

// escaping keeps a file's name or a peer's text from steering a terminal. It writes control
// characters, other than newline and tab, and bytes that are no UTF-8 as Go would quote them.
type escaping struct{ to io.Writer }

func (e escaping) Write(text []byte) (int, error) {
	var safe strings.Builder
	for rest := text; len(rest) > 0; {
		r, size := utf8.DecodeRune(rest)
		if r == utf8.RuneError || unicode.IsControl(r) && r != '\n' && r != '\t' {
			safe.WriteString(strings.Trim(strconv.Quote(string(rest[:size])), `"`))
		} else {
			safe.WriteRune(r)
		}
		rest = rest[size:]
	}
	if _, err := io.WriteString(e.to, safe.String()); err != nil {
		return 0, err
	}
	return len(text), nil
}
