package rocegen_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/e2e/model"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/roce"
)

var senderAt = netip.MustParseAddr("192.0.2.1")

// serveWith is serve with options, for a sender at senderAt.
func serveWith(t *testing.T, o rocegen.CollectorOptions, quirks rc.Quirks) (*rocegen.Collector, rocegen.Link) {
	t.Helper()
	link := rocegen.Link{Network: new(rocegen.Network), Timeout: time.Minute, Address: senderAt, PKey: o.Link.PKey}
	o.Link = link
	o.Link.Address = netip.MustParseAddr(collectorAt)
	o.Slots = slots
	collector, err := rocegen.StartCollectorWith(t.Context(), o, quirks)
	labtest.Check(t, err)
	t.Cleanup(func() { labtest.Check(t, collector.Close()) })
	return collector, link
}

func TestABufferWithEveryOperation(t *testing.T) {
	ctx := t.Context()
	var writes []int
	var immediates []uint32
	var sends []string
	buffer := rocegen.Buffer{
		Port: 7471, Memory: make([]byte, 1<<14), Address: 0x5000, RKey: 9,
		PrivateData: []byte{0, 0, 0, 9, 0, 0x50, 0, 0},
		Accept:      func(private []byte) bool { return bytes.HasPrefix(private, []byte("hello")) },
		OnWrite:     func(offset int, data []byte) { writes = append(writes, offset, len(data)) },
		OnImmediate: func(value uint32) { immediates = append(immediates, value) },
		OnSend:      func(message []byte) { sends = append(sends, string(message)) },
	}
	collector, link := serveWith(t, rocegen.CollectorOptions{Buffers: []rocegen.Buffer{buffer}}, rc.Quirks{})
	link.Inject = "drop=20%,reply:drop=20%,all:duplicate=20%"
	o := rocegen.Options{
		Link: link, Port: 7471, Primitive: rocegen.Plain, Verify: true,
		RegionFrom: "rep:rkey=be32@0,addr=le32@4", Region: &rocegen.Region{Length: 1 << 14},
	}
	_, err := rocegen.Dial(ctx, collectorAt, o)
	requireError(t, err, rocegen.ErrRejected, "Options.PrivateData")
	o.PrivateData = []byte("hello")
	s, err := rocegen.Dial(ctx, collectorAt, o)
	labtest.Check(t, err)
	if s.Region() != (rocegen.Region{Address: 0x5000, Length: 1 << 14, RKey: 9}) ||
		!bytes.HasPrefix(s.PrivateData(), buffer.PrivateData) {
		t.Errorf("%+v, %x", s.Region(), s.PrivateData())
	}

	long := bytes.Repeat([]byte("0123456789"), 500)
	labtest.Check(t, errors.Join(s.Write(ctx, 64, long), s.WriteImmediate(ctx, 16, []byte("ab"), 77),
		s.SendMessage(ctx, []byte("one")), s.SendMessage(ctx, nil)))
	if read, err := s.Read(ctx, 64, len(long)); err != nil || !bytes.Equal(read, long) {
		t.Errorf("%q, %v", read, err)
	}
	for i := range uint64(20) { // a lost answer must not add twice
		if earlier, err := s.FetchAdd(ctx, 8, 5); err != nil || earlier != 5*i {
			t.Fatalf("FETCH_ADD %d: %d, %v", i, earlier, err)
		}
	}
	missed, errMissed := s.CompareSwap(ctx, 8, 99, 1)
	hit, errHit := s.CompareSwap(ctx, 8, 100, 2)
	labtest.Check(t, errors.Join(errMissed, errHit, s.Verify(ctx)))
	_, err = s.FetchAdd(ctx, 4, 1)
	requireError(t, err, rocegen.ErrInvalid, "aligned")
	_, err = s.Read(ctx, 1<<14-1, 2)
	requireError(t, err, rocegen.ErrInvalid, "do not fit")
	labtest.Check(t, s.Close())

	collector.Sync()
	if missed != 100 || hit != 100 || binary.NativeEndian.Uint64(buffer.Memory[8:]) != 2 ||
		!slices.Equal(writes, []int{64, 4096, 64 + 4096, 904, 16, 2}) ||
		!slices.Equal(immediates, []uint32{77}) || !slices.Equal(sends, []string{"one", ""}) {
		t.Errorf("%d, %d, %x, %v, %v, %q", missed, hit, buffer.Memory[:24], writes, immediates, sends)
	}
}

func TestABufferGreetsInItsOwnWordsOrInDTAs(t *testing.T) {
	buffers := []rocegen.Buffer{
		{Port: 1337, Memory: make([]byte, 8*slots)},
		{Port: 5000, Memory: make([]byte, 8*slots), RKey: 3, Greeting: []byte{3, 0, 0, 0}},
	}
	collector, link := serveWith(t, rocegen.CollectorOptions{Buffers: buffers}, rc.Quirks{})
	load := rocegen.Load{Count: 1000}
	send(t, rocegen.Options{Link: link, Settle: -1}, load)
	_, err := rocegen.Send(t.Context(), collectorAt, rocegen.Options{Link: link, Port: 5000}, load)
	requireError(t, err, rocegen.ErrUnsuitable, "03000000", "Options.RegionFrom send:")
	region := &rocegen.Region{Length: 8 * slots}
	send(t, rocegen.Options{Link: link, Port: 5000, RegionFrom: "send:rkey=le32@0", Region: region}, load)
	collector.Sync()
	for _, b := range buffers {
		if !bytes.Equal(b.Memory, model.KeyWrite("dta", slots, 4, 2, 1000)) {
			t.Errorf("port %d does not hold the model's memory", b.Port)
		}
	}
}

func fixedPairs(service rocegen.Service, ports ...uint16) (ours []rocegen.Remote, theirs []rocegen.FixedPair) {
	for i, port := range ports {
		qpn := roce.QPN(10 + i)
		remote := rocegen.Remote{
			QPN: qpn, PSN: roce.Mask24 - 9, Address: 1 << 20, Length: 8 * slots, RKey: roce.RKey(i),
		}
		if port != 1337 {
			remote.Length /= 2
		}
		ours = append(ours, remote)
		theirs = append(theirs, rocegen.FixedPair{
			QPN: qpn, PSN: remote.PSN, Peer: senderAt, PeerQPN: 100 + qpn, Port: port,
			Address: remote.Address, RKey: remote.RKey, Service: service,
		})
	}
	return ours, theirs
}

func TestFixedQueuePairsWithEachQuirk(t *testing.T) {
	for name, quirks := range map[string]rc.Quirks{
		"Soft-RoCE": {}, "FPGA": {EchoDuplicates: true, AckEvery: 32, CNPWithNAK: true},
	} {
		t.Run(name, func(t *testing.T) {
			ours, theirs := fixedPairs(rocegen.ServiceRC, 1337, 1337, 1337, 1338, 1339)
			o := rocegen.CollectorOptions{Fixed: theirs, Link: rocegen.Link{PKey: 0x8123}}
			collector, link := serveWith(t, o, quirks)
			link.Queues = []int{0, 1}
			ours[1].FindPSN = true
			ours[1].PSN = 5
			s := send(t, rocegen.Options{Link: link, Remote: ours[:3], Verify: true}, rocegen.Load{Count: 1000})
			if s.QueuePairs != 3 || s.FramesAcked != 2000 || s.Verified == nil {
				t.Errorf("%+v", s)
			}
			_, err := rocegen.Send(t.Context(), collectorAt, rocegen.Options{Link: link, Remote: ours[:1]},
				rocegen.Load{Count: 1})
			requireError(t, err, rocegen.ErrUnsuitable, "expects PSN", "nothing was sent")

			lists := rocegen.Options{Link: link, Primitive: rocegen.Append, Lists: 2}
			_, err = rocegen.Send(t.Context(), collectorAt, lists, rocegen.Load{Count: 1})
			requireError(t, err, rocegen.ErrRejected, "another sender")
			lists.Remote = ours[3:]
			send(t, lists, rocegen.Load{Count: 400})
			if !bytes.Equal(collector.Memory(1339), model.Append(slots, 2, 1, 400)) ||
				len(listOf(collector, 0)) != 200 {
				t.Errorf("the lists have %d and %d values", len(listOf(collector, 0)), len(listOf(collector, 1)))
			}
		})
	}
}

func TestUCCountsWhatIsLost(t *testing.T) {
	ours, theirs := fixedPairs(rocegen.ServiceUC, 1337)
	collector, link := serveWith(t, rocegen.CollectorOptions{Fixed: theirs}, rc.Quirks{})
	o := rocegen.Options{Link: link, Remote: ours, Service: rocegen.ServiceUC}
	send(t, o, rocegen.Load{Count: 500})
	labtest.Eventually(t, "all is executed", func() bool { return collector.Summary().FramesExecuted == 1000 })
	if !bytes.Equal(collector.Memory(1337), model.KeyWrite("dta", slots, 4, 2, 500)) {
		t.Error("the store is not the model's")
	}

	o.Link.MTU = 4096
	o.Link.Inject = "drop@2"
	o.Primitive = rocegen.Plain
	o.Size = 3 * 4096
	o.Remote[0].PSN = o.Remote[0].PSN.Add(1000)
	if s := send(t, o, rocegen.Load{Count: 2}); s.FramesUnconfirmed != 6 || s.Transport != "blind" {
		t.Errorf("%+v", s)
	}
	labtest.Eventually(t, "the second message is executed",
		func() bool { return collector.Summary().FramesExecuted == 1004 })
	if s := collector.Summary(); s.FramesMissed != 1 || s.MessagesBroken != 1 || s.Dropped["broken_message"] != 1 ||
		s.NAKs != 0 {
		t.Errorf("%+v", s)
	}
}

func TestNICsThatGrantLess(t *testing.T) {
	_, link := serveWith(t, rocegen.CollectorOptions{}, rc.Quirks{MostResources: 16, NoAtomics: true})
	load := rocegen.Load{Count: 100}
	send(t, rocegen.Options{Link: link, Verify: true}, load)
	s, err := rocegen.Send(t.Context(), collectorAt, rocegen.Options{Link: link, Primitive: rocegen.KeyIncrement}, load)
	requireError(t, err, rocegen.ErrRefused, "no atomics")
	if s.FramesAcked != 0 || s.FramesLost != s.FramesSent || s.FramesSent > 16 {
		t.Errorf("%+v", s)
	}
}

func TestPerftestAtBothEnds(t *testing.T) {
	collector, link := serveWith(t, rocegen.CollectorOptions{Peer: rocegen.PeerPerftest}, rc.Quirks{})
	link.Inject = "all:drop=2%"
	o := rocegen.Options{Link: link, Peer: rocegen.PeerPerftest, QueuePairs: 3, Primitive: rocegen.Plain}
	if s := send(t, o, rocegen.Load{Count: 3000}); s.FramesAcked != 3000 || s.QueuePairs != 3 {
		t.Errorf("%+v", s)
	}
	if bytes.Count(collector.Memory(1337), []byte{0}) != 8*slots {
		t.Error("a client of perftest wrote to a store")
	}
}

func TestWhatAPeerCannotHonourIsRefused(t *testing.T) {
	remotes, _ := fixedPairs(rocegen.ServiceRC, 1337, 1337)
	bare := []rocegen.Remote{{QPN: 2}}
	for want, o := range map[string]rocegen.Options{
		"of an earlier one":    {Remote: []rocegen.Remote{remotes[0], remotes[0]}},
		"names 2 queue pairs":  {Remote: remotes, QueuePairs: 3},
		"has no length":        {Remote: bare},
		"no Options.Remote is": {Remote: []rocegen.Remote{{QPN: 2, Length: 8, Port: 1335}}},
		"only RC connections":  {Service: rocegen.ServiceUC},
		"always blind":         {Service: rocegen.ServiceUC, Remote: remotes, Transport: rocegen.Tofino},
		"only WRITEs and":      {Service: rocegen.ServiceUC, Remote: remotes, Primitive: rocegen.KeyIncrement},
		"needs the region's":   {Peer: rocegen.PeerCM},
		"tells its own region": {Peer: rocegen.PeerDTA, Region: new(rocegen.Region)},
		"leaves out addr":      {RegionFrom: "rep:len=be32@0"},
		"room for 56":          {PrivateData: make([]byte, 57)},
		"RDMA-CM handshake":    {PrivateData: []byte{1}, Remote: remotes},
		"drop Options.Verify":  {Peer: rocegen.PeerPerftest, Verify: true},
	} {
		o.Link.Network = new(rocegen.Network)
		_, err := rocegen.Dial(t.Context(), collectorAt, o)
		requireError(t, err, rocegen.ErrInvalid, want)
	}
	_, pairs := fixedPairs(rocegen.ServiceRC, 1338, 1338, 9)
	for want, fixed := range map[string][]rocegen.FixedPair{
		"queue pair 10 twice": {pairs[0], pairs[0]}, "port 1338 twice": pairs[:2], "has no store": pairs[2:],
		"another family": pairs[:1], "a peer's address": {{QPN: 2}},
	} {
		o := rocegen.CollectorOptions{Link: rocegen.Link{Network: new(rocegen.Network)}, Slots: slots, Fixed: fixed}
		_, err := rocegen.StartCollector(t.Context(), o)
		requireError(t, err, rocegen.ErrInvalid, want)
	}
}
