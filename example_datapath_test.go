package rocegen_test

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/datapath/memory"
)

// A sender and a collector take any datapath.Link. These links carry their frames over a Unix socket,
// so the two could as well be processes of their own.
func ExampleLink_datapath() {
	ctx := context.Background()
	directory, err := os.MkdirTemp("", "rocegen")
	check(err)
	defer os.RemoveAll(directory)
	listener, err := net.Listen("unixpacket", filepath.Join(directory, "wire"))
	check(err)
	defer listener.Close()

	near, err := net.Dial("unixpacket", listener.Addr().String())
	check(err)
	far, err := listener.Accept()
	check(err)
	over := func(conn net.Conn, address netip.Addr) rocegen.Link {
		link, err := memory.OpenConn(conn, address)
		check(err)
		return rocegen.Link{Datapath: link, Address: address}
	}
	from, to := over(near, netip.MustParseAddr("192.0.2.1")), over(far, netip.MustParseAddr("192.0.2.2"))
	defer from.Datapath.Close()
	defer to.Datapath.Close()

	collector, err := rocegen.StartCollector(ctx, rocegen.CollectorOptions{Link: to})
	check(err)
	defer collector.Close()
	sender, err := rocegen.Dial(ctx, "192.0.2.2", rocegen.Options{Link: from})
	check(err)
	check(sender.Report(ctx, rocegen.Report{Key: 21, Value: 42}))
	check(sender.Close())

	data, found := collector.KeyWrite(21, 0)
	fmt.Printf("%x %t\n", data, found)
	// Output: 0000002a true
}
