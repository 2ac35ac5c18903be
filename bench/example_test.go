package bench_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/bench"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// A short search for each of two redundancies, on a network in memory. The rates
// depend on the machine, so only the workloads are shown.
func Example() {
	ctx := context.Background()
	link := rocegen.Link{Network: new(rocegen.Network)}
	collector, err := rocegen.StartCollector(ctx, rocegen.CollectorOptions{Link: link})
	check(err)
	defer collector.Close()

	result, err := bench.Run(ctx, collector.Address().String(), rocegen.Options{Link: link},
		rocegen.Load{Rate: 5000, RateUnit: rocegen.FramesPerSecond},
		bench.Search{Trial: 50 * time.Millisecond, Sweep: []string{"redundancy=1,2"}})
	check(err)
	for _, answer := range result.Answers() {
		fmt.Println(answer.Workload)
	}
	fmt.Println("reaches a million frames a second:", bench.Gate{MinRate: 1e6}.Check(result) == nil)
	// Output:
	// keywrite size=4 redundancy=1 qps=1 keys=uniform
	// keywrite size=4 redundancy=2 qps=1 keys=uniform
	// reaches a million frames a second: false
}
