package rocegen_test

import (
	"bytes"
	"context"
	"errors"
	"testing"
	"time"

	"github.com/rocegen/rocegen"
)

func TestCloseDeliversWhatFollowsAFlushThatTimedOut(t *testing.T) {
	collector, sender := start(rocegen.Options{Primitive: rocegen.Plain, Link: rocegen.Link{Timeout: time.Minute}})
	defer collector.Close()
	expired, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	// A Flush that finds its work done may succeed in spite of its context.
	for err := error(nil); !errors.Is(err, context.DeadlineExceeded); err = sender.Flush(expired) {
		check(err)
		check(sender.Write(t.Context(), 0, []byte("first")))
	}
	// The run of that Flush ends unseen, a turn or two after its last ACK.
	for c := sender.Summary(); c.FramesSent == 0 || c.FramesUnconfirmed > 0; c = sender.Summary() {
		time.Sleep(time.Millisecond)
	}
	for range 10 {
		sender.Summary()
	}
	data := bytes.Repeat([]byte("0123456789"), 800_000)
	check(sender.Write(t.Context(), 5, data))
	check(sender.Close())
	if !bytes.HasPrefix(collector.Memory(1337), append([]byte("first"), data...)) {
		t.Errorf("Close returned nil, and the region lacks bytes: %+v", sender.Summary())
	}
}
