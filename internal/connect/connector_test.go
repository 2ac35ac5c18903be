package connect

import (
	"errors"
	"net/netip"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/scenario"
)

func TestConnectorsRefuseWhatTheyCannotHonour(t *testing.T) {
	saved := &Saved{dir: t.TempDir()}
	if err := saved.write(&Connection{
		Version: ConnectionVersion, Collector: netip.MustParseAddr("192.0.2.2"),
		SrcIP:   netip.MustParseAddr("192.0.2.1"),
		PathMTU: 1024, QPN: 17, LocalQPN: 18,
	}); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		options scenario.Options
		text    string
	}{
		{scenario.Options{LocalQPN: 5, QueuePairs: 2}, "one queue pair"},
		{scenario.Options{LocalQPN: 77, Link: scenario.Link{Queues: []int{0, 1}}}, "Link.Queues"},
		{scenario.Options{Remote: []scenario.Remote{{QPN: 17, Length: 8}}, QueuePairs: 2}, "one queue pair"},
		{scenario.Options{Resume: saved.dir, Primitive: scenario.Append, Lists: 2}, "one queue pair"},
		{scenario.Options{Link: scenario.Link{Backend: scenario.Null}, Verify: true}, "discards"},
		{scenario.Options{Peer: scenario.PeerPerftest, Verify: true}, "both WRITEs and READs"},
		{scenario.Options{Peer: scenario.PeerPerftest, Primitive: scenario.Append, Lists: 2}, "no lists"},
	} {
		d, err := New("", c.options)
		if err == nil {
			r := d.Request(Deliver)
			err = errors.Join(d.Check(&r), d.Close())
		}
		if !errors.Is(err, usage.Err) || !strings.Contains(err.Error(), c.text) {
			t.Errorf("got %v, want a refusal with %q", err, c.text)
		}
	}
}
