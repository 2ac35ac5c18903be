package xdp_test

import (
	"bytes"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/datapath/xdp"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/lab"
)

// A run uses the links that its program has opened, and leaves them open for the next.
func TestASenderAndACollectorTakeALinkOfThisPackage(t *testing.T) {
	pair := labtest.Pair(t, lab.Wire{Queues: 2})
	o := xdp.Options{Interface: lab.Interface, Queues: []int{0, 1}}
	far, err := open(t, pair.Collector, o)
	labtest.Check(t, err)
	near, err := open(t, pair.Sender, o)
	labtest.Check(t, err)
	var collector *rocegen.Collector
	labtest.Check(t, pair.Collector.Do(func() (err error) {
		link := rocegen.Link{Interface: lab.Interface, Datapath: far}
		collector, err = rocegen.StartCollector(t.Context(), rocegen.CollectorOptions{Link: link})
		return err
	}))
	defer collector.Close()

	for key, link := range []rocegen.Link{
		{Datapath: near, Interface: lab.Interface},
		{Datapath: near, Interface: lab.Interface},
		{Interface: lab.Interface}, // near holds the XDP hook, so the backend auto falls back
	} {
		var fellBack atomic.Bool
		link.Log = func(text string) {
			if strings.Contains(text, "falling back") && strings.Contains(text, "packet needs no XDP") {
				fellBack.Store(true)
			}
		}
		var sender *rocegen.Sender
		labtest.Check(t, pair.Sender.Do(func() (err error) {
			sender, err = rocegen.Dial(t.Context(), lab.CollectorIPv4.String(), rocegen.Options{Link: link})
			return err
		}))
		labtest.Check(t, sender.Report(t.Context(), rocegen.Report{Key: uint32(key), Value: 42}))
		labtest.Check(t, sender.Close())
		if data, _ := collector.KeyWrite(uint32(key), 0); !bytes.Equal(data, []byte{0, 0, 0, 42}) {
			t.Errorf("run %d stored %x", key, data)
		}
		if fellBack.Load() != (link.Datapath == nil) {
			t.Errorf("run %d fell back: %t", key, fellBack.Load())
		}
	}
}
