// Send-csv sends a file of Key-Write reports over AF_XDP, and records the frames.
// It does what `rocegen send --backend xdp --redundancy 1 --input … --pcap …` does.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/rocegen/rocegen"
)

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: send-csv COLLECTOR REPORTS.csv RECORDING.pcap")
	}
	recording, err := os.Create(os.Args[3])
	if err != nil {
		log.Fatal(err)
	}
	options := rocegen.Options{
		Link:       rocegen.Link{Backend: rocegen.XDP, Record: recording},
		Redundancy: 1,
	}
	summary, err := rocegen.Send(context.Background(), os.Args[1], options, rocegen.Load{Input: os.Args[2]})
	if err := errors.Join(err, recording.Close()); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%d reports sent over %s, %d frames acknowledged\n",
		summary.Reports, summary.Backend, summary.FramesAcked)
}
