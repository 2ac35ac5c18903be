package check

import (
	"bytes"
	"sync"
	"time"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/roce"
)

// answer is a frame from the peer, with memory of its own.
type answer struct {
	roce.Frame
	// message is set for a frame of the connection manager.
	message *cm.Message
	at      time.Time
	verdict roce.Verdict
}

// interceptor sits between the sender's endpoint and its port. The endpoint goes on making
// connections and acknowledging the peer's SENDs, and the interceptor takes from it the answers
// to the checker's own frames. Its Port methods belong to the worker.
type interceptor struct {
	datapath.Port
	// answers drops what does not fit, as a network would.
	answers chan answer

	mutex     sync.Mutex
	diverting bool               // responses are the checker's
	ids       map[cm.CommID]bool // of the checker's own handshakes
	request   *cm.Request        // the endpoint's first REQ, as a model for those

	slots datapath.Slots // of the last Reserve
	size  int
	kept  [][]byte
}

func newInterceptor() *interceptor {
	const mostWaiting = 4096
	return &interceptor{answers: make(chan answer, mostWaiting), ids: map[cm.CommID]bool{}}
}

func (t *interceptor) wrap(port datapath.Port) datapath.Port {
	t.Port = port
	return t
}

// change runs f, which uses the fields under the mutex.
func (t *interceptor) change(f func()) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	f()
}

// Reserve implements datapath.Port.
func (t *interceptor) Reserve(n, size int) datapath.Slots {
	t.slots = t.Port.Reserve(n, size)
	t.size = size
	return t.slots
}

// Commit implements datapath.Port.
func (t *interceptor) Commit(n int) {
	t.change(func() {
		for i := 0; i < n && t.request == nil; i++ {
			if a, ok := parse(t.slots.At(i)[:t.size]); ok && a.message != nil && a.message.Type == cm.REQ {
				t.request = &a.message.Request
			}
		}
	})
	t.Port.Commit(n)
}

// Receive implements datapath.Port.
func (t *interceptor) Receive() [][]byte {
	t.kept = t.kept[:0]
	frames := t.Port.Receive()
	for _, frame := range frames {
		a, ok := parse(frame)
		if !ok || !t.takes(&a) {
			t.kept = append(t.kept, frame)
			continue
		}
		select {
		case t.answers <- a:
		default:
		}
	}
	if len(frames) >= datapath.FullBatch {
		t.Wake() // more may be waiting, and the endpoint would go to sleep
	}
	return t.kept
}

func (t *interceptor) takes(a *answer) bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if a.message != nil {
		return t.ids[a.message.RemoteID]
	}
	return t.diverting && (a.verdict != roce.Accepted || a.Opcode.Is(roce.IsResponse) || a.Opcode == roce.CNP)
}

// parse takes any ICRC and a malformed frame, so that a rule can tell of them.
func parse(frame []byte) (a answer, ok bool) {
	a.at = time.Now()
	a.verdict = roce.Parse(bytes.Clone(frame), &a.Frame)
	if a.verdict != roce.Accepted || a.DestQP != cm.QP {
		return a, a.verdict != roce.NotRoCE
	}
	a.message = new(cm.Message)
	return a, a.message.Decode(a.Payload) == nil
}

// send sends a frame, unless the device has no room for it: that is one more way to lose it.
func (t *interceptor) send(frame []byte) error {
	if slots := t.Port.Reserve(1, len(frame)); slots.Len() > 0 {
		copy(slots.At(0), frame)
		t.Port.Commit(1)
	}
	_, err := t.Flush()
	return err
}
