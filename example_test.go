package rocegen_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/rocegen/rocegen"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// start returns a collector and a sender on a network in memory.
func start(o rocegen.Options) (*rocegen.Collector, *rocegen.Sender) {
	o.Link.Network = new(rocegen.Network)
	collector, err := rocegen.StartCollector(context.Background(),
		rocegen.CollectorOptions{Link: rocegen.Link{Network: o.Link.Network}})
	check(err)
	sender, err := rocegen.Dial(context.Background(), collector.Address().String(), o)
	check(err)
	return collector, sender
}

func Example() {
	ctx := context.Background()
	link := rocegen.Link{Network: new(rocegen.Network)}
	collector, err := rocegen.StartCollector(ctx, rocegen.CollectorOptions{Link: link})
	check(err)
	defer collector.Close()
	sender, err := rocegen.Dial(ctx, collector.Address().String(), rocegen.Options{Link: link})
	check(err)
	defer sender.Close()

	for key := range uint32(1000) {
		check(sender.Report(ctx, rocegen.Report{Key: key, Value: uint64(key) * 2}))
	}
	check(sender.Flush(ctx))

	data, found := collector.KeyWrite(21, 0)
	fmt.Printf("%x %t %d %d\n", data, found, sender.Summary().FramesAcked, collector.Summary().FramesExecuted)
	// Output: 0000002a true 2000 2000
}

// The sums are exact although a tenth of the frames and of the ACKs are lost.
func ExampleCollector_Query() {
	collector, sender := start(rocegen.Options{
		Primitive: rocegen.KeyIncrement, Link: rocegen.Link{Inject: "drop=10%,reply:drop=10%"},
	})
	defer collector.Close()
	for range 100 {
		check(sender.Report(context.Background(), rocegen.Report{Key: 7, Value: 1500}))
	}
	check(sender.Close())
	fmt.Println(collector.Query(rocegen.KeyIncrement, 7, 0).Value, sender.Summary().Retransmits > 0)
	// Output: 150000 true
}

func ExampleCollector_Entries() {
	collector, sender := start(rocegen.Options{Primitive: rocegen.Append, Lists: 2})
	defer collector.Close()
	for value := range uint64(11) {
		check(sender.Report(context.Background(), rocegen.Report{Key: uint32(value % 2), Value: value}))
	}
	check(sender.Close())
	for _, entry := range collector.Entries(1) {
		fmt.Print(entry.Value, " ")
	}
	// Output: 1 3 5 7 9
}

func ExampleCollector_Query_postcards() {
	collector, sender := start(rocegen.Options{Primitive: rocegen.Postcard})
	defer collector.Close()
	check(sender.Report(context.Background(), rocegen.Report{Key: 9, Hop: 1, Value: 101},
		rocegen.Report{Key: 9, Hop: 3, Value: 303}))
	check(sender.Close())
	path := collector.Query(rocegen.Postcard, 9, 0)
	fmt.Println(path.Hops, path.HasHop)
	// Output: [101 0 303 0 0] [true false true false false]
}

func ExampleSender_Write() {
	collector, sender := start(rocegen.Options{Primitive: rocegen.Plain})
	defer collector.Close()
	check(sender.Write(context.Background(), 100, []byte("hello")))
	check(sender.Close())
	fmt.Printf("%s\n", collector.Memory(1337)[100:105])
	// Output: hello
}

func ExampleDial_rejected() {
	ctx := context.Background()
	link := rocegen.Link{Network: new(rocegen.Network)}
	collector, err := rocegen.StartCollector(ctx, rocegen.CollectorOptions{Link: link})
	check(err)
	defer collector.Close()
	_, err = rocegen.Dial(ctx, collector.Address().String(), rocegen.Options{Link: link, Port: 9})
	fmt.Println(errors.Is(err, rocegen.ErrRejected), errors.Is(err, rocegen.ErrSilent))
	// Output: true false
}

func ExampleSend() {
	ctx := context.Background()
	link := rocegen.Link{Network: new(rocegen.Network)}
	collector, err := rocegen.StartCollector(ctx, rocegen.CollectorOptions{Link: link})
	check(err)
	defer collector.Close()

	summary, err := rocegen.Send(ctx, collector.Address().String(), rocegen.Options{Link: link, Verify: true},
		rocegen.Load{Count: 1000, Keys: rocegen.Zipf, Rate: 100_000})
	check(err)
	fmt.Println(summary.Reports, summary.FramesAcked, *summary.Verified)
	// Output: 1000 2000 true
}

// The Null backend builds every frame, and needs no collector.
func ExampleSend_null() {
	summary, err := rocegen.Send(context.Background(), "",
		rocegen.Options{Link: rocegen.Link{Backend: rocegen.Null}}, rocegen.Load{Count: 1000})
	check(err)
	fmt.Println(summary.Transport, summary.FramesSent, summary.FramesAcked)
	// Output: blind 2000 0
}

// Two runs share one connection, as DTA's own collector requires.
func ExampleConnect() {
	ctx := context.Background()
	link := rocegen.Link{Network: new(rocegen.Network)}
	collector, err := rocegen.StartCollector(ctx, rocegen.CollectorOptions{Link: link})
	check(err)
	defer collector.Close()
	dir, err := os.MkdirTemp("", "connection")
	check(err)
	defer os.RemoveAll(dir)

	options := rocegen.Options{Link: link, Primitive: rocegen.Append}
	check(rocegen.Connect(ctx, collector.Address().String(), dir, options))
	options.Resume = dir
	for range 2 {
		_, err = rocegen.Send(ctx, "", options, rocegen.Load{Count: 3})
		check(err)
	}
	fmt.Println(len(collector.Entries(0)), collector.Summary().Connections)
	// Output: 6 1
}
