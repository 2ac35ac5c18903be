package memory_test

import (
	"errors"
	"net"
	"net/netip"
	"testing"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/memory"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
)

func TestALinkOverAConnectionIsGoneWithItsPeer(t *testing.T) {
	near, far := net.Pipe()
	link, err := memory.OpenConn(near, netip.MustParseAddr("192.0.2.1"))
	labtest.Check(t, err)
	defer link.Close()
	port := link.Ports()[0]
	labtest.Check(t, port.Status())
	for _, short := range [][]byte{{}, {1}} { // neither is a frame, and neither ends the link
		_, err := far.Write(short)
		labtest.Check(t, err)
	}
	labtest.Check(t, port.Status())
	labtest.Check(t, far.Close())
	labtest.Eventually(t, "the link is gone", func() bool { return errors.Is(port.Status(), datapath.ErrLinkGone) })
	port.Reserve(1, 60)
	port.Commit(1)
	if pending, err := port.Flush(); pending != 1 || err == nil {
		t.Errorf("%d pending, %v", pending, err)
	}
}
