package rocegen_test

import (
	"context"
	"fmt"
	"os"

	"github.com/rocegen/rocegen"
)

// The collector serves the program's own memory, and tells its rkey in the private data of its REP.
func ExampleBuffer() {
	ctx := context.Background()
	link := rocegen.Link{Network: new(rocegen.Network)}
	buffer := rocegen.Buffer{
		Port: 7471, Memory: make([]byte, 4096), RKey: 9, PrivateData: []byte{0, 0, 0, 9},
		OnWrite: func(offset int, data []byte) { fmt.Printf("%q at %d\n", data, offset) },
	}
	collector, err := rocegen.StartCollector(ctx,
		rocegen.CollectorOptions{Link: link, Buffers: []rocegen.Buffer{buffer}})
	check(err)
	defer collector.Close()
	sender, err := rocegen.Dial(ctx, collector.Address().String(), rocegen.Options{
		Link: link, Port: 7471, Primitive: rocegen.Plain,
		RegionFrom: "rep:rkey=be32@0", Region: &rocegen.Region{Length: 4096},
	})
	check(err)
	check(sender.Write(ctx, 64, []byte("hello")))
	earlier, err := sender.FetchAdd(ctx, 0, 5)
	check(err)
	check(sender.Close())
	collector.Sync() // now the memory may be read
	fmt.Printf("%d %v\n", earlier, buffer.Memory[:8])
	// Output:
	// "hello" at 64
	// 0 [5 0 0 0 0 0 0 0]
}

// A store can be read while its collector runs.
func ExampleOpenStore() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "stores")
	check(err)
	defer os.RemoveAll(dir)
	link := rocegen.Link{Network: new(rocegen.Network)}
	collector, err := rocegen.StartCollector(ctx, rocegen.CollectorOptions{Link: link, Dir: dir, Slots: 1024})
	check(err)
	defer collector.Close()
	_, err = rocegen.Send(ctx, collector.Address().String(), rocegen.Options{Link: link}, rocegen.Load{Count: 3})
	check(err)

	store, err := rocegen.OpenStore(rocegen.StoreOptions{Dir: dir, Primitive: rocegen.KeyWrite})
	check(err)
	defer store.Close()
	answers, err := store.Query(2, 3)
	check(err)
	for _, answer := range answers {
		fmt.Println(answer.Key, answer.Found, answer.Value)
	}
	// Output:
	// 2 true 2
	// 3 false 0
}
