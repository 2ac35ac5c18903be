package main

import (
	"bufio"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
	"github.com/google/gopacket/pcapgo"
)

const thousandSources = "--src-ip 198.18.0.1-198.18.3.232"

// workloadRows are those of telemetry as a network makes it.
func (r *rig) workloadRows() []comparison {
	const baseline = "the baseline"
	plain := goBaseline(nil, "plain")
	null := func(flags string) side { return r.send(nil, "--backend null -D 300ms --keys uniform "+flags) }
	twoMillion := side{rate: func() (float64, error) { return 2e6, nil }}
	return []comparison{
		{"null: a mix of four primitives", baseline,
			null("--mix keywrite=60,append=20,keyincrement=10,postcard=10"), plain, 4, 8},
		{"null: Key-Write, 20 bytes", baseline, null("--size 20"), plain, 4, 8},
		{"null: 1,000 source addresses", baseline, null(thousandSources), plain, 4, 8},
		{"null: Append, entries of 16 bytes", baseline, null("--primitive append --entry-size 16"), plain, 0, 0},
		{"null: `--traffic`, in packets/s, with the check of the file", "the target", side{rate: r.trafficRate},
			twoMillion, 1, 2},
	}
}

// trafficRate times the whole process, which reads the capture twice.
func (r *rig) trafficRate() (float64, error) {
	const packets = 2_000_000
	path := filepath.Join(r.dir, "traffic.pcap")
	if _, err := os.Stat(path); err != nil {
		if err := writeTraffic(path, packets); err != nil {
			return 0, err
		}
	}
	start := time.Now()
	result, err := r.runSend(nil, "--backend null --primitive keyincrement --traffic "+path)
	if err == nil && result.Reports != packets {
		err = fmt.Errorf("%.0f of %d packets became reports", result.Reports, packets)
	}
	return packets / time.Since(start).Seconds(), err
}

// writeTraffic writes the headers of TCP segments of random flows, one in four over IPv6.
func writeTraffic(path string, packets int) (err error) {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(file)
	defer func() { err = errors.Join(err, buffered.Flush(), file.Close()) }()
	capture := pcapgo.NewWriter(buffered)
	err = capture.WriteFileHeader(128, layers.LinkTypeEthernet)
	mac := net.HardwareAddr{2, 0, 0, 0, 0, 1}
	v4 := &layers.IPv4{
		Version: 4, Protocol: layers.IPProtocolTCP, SrcIP: net.IP{192, 0, 2, 5}, DstIP: net.IP{192, 0, 2, 9},
	}
	v6 := &layers.IPv6{
		Version: 6, NextHeader: layers.IPProtocolTCP,
		SrcIP: net.ParseIP("2001:db8::5"), DstIP: net.ParseIP("2001:db8::9"),
	}
	options := gopacket.SerializeOptions{FixLengths: true}
	frame := gopacket.NewSerializeBuffer()
	for i := 0; i < packets && err == nil; i++ {
		ethernet := &layers.Ethernet{SrcMAC: mac, DstMAC: mac, EthernetType: layers.EthernetTypeIPv4}
		var ip gopacket.SerializableLayer = v4
		if rand.N(4) == 0 {
			ethernet.EthernetType = layers.EthernetTypeIPv6
			ip = v6
		}
		tcp := &layers.TCP{SrcPort: layers.TCPPort(rand.Uint32()), DstPort: layers.TCPPort(rand.Uint32())}
		if err := gopacket.SerializeLayers(frame, options, ethernet, ip, tcp); err != nil {
			return err
		}
		length := len(frame.Bytes())
		info := gopacket.CaptureInfo{Timestamp: time.UnixMicro(int64(i + 1)), CaptureLength: length, Length: length}
		err = capture.WritePacket(info, frame.Bytes())
	}
	return err
}
