package main

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// inputRows are those of whole processes that read a file, from their start to their exit.
func (r *rig) inputRows() []comparison {
	const baseline, earlier = "the baseline", "831605b"
	plain := goBaseline(nil, "plain")
	send := func(flag, name string, write func(*bufio.Writer)) side {
		path := filepath.Join(r.dir, name)
		written := sync.OnceValue(func() error { return writeFile(path, write) })
		return side{rate: func() (float64, error) {
			if err := written(); err != nil {
				return 0, err
			}
			return processRate("reports", r.rocegen, "send", "--backend", "null", flag, path)
		}}
	}
	recording := filepath.Join(r.dir, "run.pcap")
	recorded := sync.OnceValue(func() error {
		_, err := output(nil, r.rocegen, "demo", "--backend", "memory", "--keys", "uniform", "--qps", "8",
			"--count", "1M", "--pcap", recording)
		return err
	})
	summary := func(binary func() (string, error)) side {
		return side{rate: func() (float64, error) {
			path, err := binary()
			if err = errors.Join(err, recorded()); err != nil {
				return 0, err
			}
			return processRate("frames", path, "dump", "--summary", recording)
		}}
	}
	built := sync.OnceValues(func() (string, error) {
		cmd, err := output(nil, "sh", ".ci/released", earlier)
		if err != nil {
			return "", err
		}
		return strings.TrimSpace(string(stdout(cmd))), nil
	})
	return []comparison{
		{"whole process: rows of an nfdump CSV", baseline, send("--input", "flows.csv", writeFlows), plain, 0.5, 1.5},
		{"whole process: packets of `--traffic`", baseline, send("--traffic", "traffic.pcap", writeTrace), plain, 1, 3},
		{"whole process: `dump --summary`", earlier,
			summary(func() (string, error) { return r.rocegen, nil }), summary(built), 1, 2},
	}
}

// processRate divides a count in a command's result by the time that the process took.
func processRate(count string, args ...string) (float64, error) {
	start := time.Now()
	cmd, err := output(nil, append(args, "--json")...)
	took := time.Since(start)
	if err != nil {
		return 0, err
	}
	var result map[string]json.RawMessage
	var n float64
	if err = json.Unmarshal(stdout(cmd), &result); err == nil {
		err = json.Unmarshal(result[count], &n)
	}
	return n / took.Seconds(), err
}

func writeFile(path string, write func(*bufio.Writer)) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	w := bufio.NewWriterSize(file, 1<<20)
	write(w)
	return errors.Join(w.Flush(), file.Sync(), file.Close()) // no write-back may run beside a measurement
}

// flow is a random one. A tenth are of IPv6; 70% are TCP, 25% UDP, and the others have no ports.
type flow struct {
	src, dst         netip.Addr
	srcPort, dstPort uint16
	protocol         uint8
}

func drawFlow(random *rand.Rand) flow {
	isIPv6 := random.IntN(10) == 0
	address := func() netip.Addr {
		b := binary.BigEndian.AppendUint32(nil, random.Uint32())
		if isIPv6 {
			b = append([]byte{0x20, 0x01, 0x0d, 0xb8}, b...)
			b = binary.BigEndian.AppendUint64(b, random.Uint64()>>random.IntN(64))
		}
		addr, _ := netip.AddrFromSlice(b)
		return addr
	}
	services := [...]uint16{443, 443, 443, 80, 53, 22, 8080, uint16(random.Uint32())}
	f := flow{address(), address(), uint16(32768 + random.IntN(28232)), services[random.IntN(8)], unix.IPPROTO_TCP}
	if random.IntN(2) == 0 {
		f.srcPort, f.dstPort = f.dstPort, f.srcPort
	}
	switch share := random.IntN(100); {
	case share < 70:
	case share < 95:
		f.protocol = unix.IPPROTO_UDP
	case share < 97:
		f.protocol, f.srcPort, f.dstPort = unix.IPPROTO_ESP, 0, 0
	case isIPv6:
		f.protocol, f.srcPort, f.dstPort = unix.IPPROTO_ICMPV6, 0, 0
	default:
		f.protocol, f.srcPort, f.dstPort = unix.IPPROTO_ICMP, 0, 0
	}
	return f
}

// writeFlows writes 3 million flows with the 48 columns of `nfdump -o csv` in version 1.7.1, which is 1.1 GB.
func writeFlows(w *bufio.Writer) {
	const rows = 3_000_000
	names := map[uint8]string{
		unix.IPPROTO_TCP: "TCP", unix.IPPROTO_UDP: "UDP", unix.IPPROTO_ESP: "ESP", unix.IPPROTO_ICMP: "ICMP",
		unix.IPPROTO_ICMPV6: "ICMP6",
	}
	unset := "0,0,0,0,0,0.0.0.0,0.0.0.0,0,0," + strings.Repeat("00:00:00:00:00:00,", 4) + strings.Repeat("0-0-0,", 10) +
		strings.Repeat("    0.000,", 3)
	fmt.Fprintln(w, "ts,te,td,sa,da,sp,dp,pr,flg,fwd,stos,ipkt,ibyt,opkt,obyt,in,out,sas,das,smk,dmk,dtos,dir,nh,nhb,"+
		"svln,dvln,ismc,odmc,idmc,osmc,mpls1,mpls2,mpls3,mpls4,mpls5,mpls6,mpls7,mpls8,mpls9,mpls10,"+
		"cl,sl,al,ra,eng,exid,tr")
	random := rand.New(rand.NewPCG(1, 2))
	for i := range rows {
		f := drawFlow(random)
		start := time.Unix(1_900_000_000+int64(i/10_000), 0).UTC()
		lasts := time.Duration(random.IntN(1<<random.IntN(18))) * time.Millisecond
		end := start.Add(lasts).Format(time.DateTime)
		packets := 1 + random.IntN(1<<random.IntN(14))
		fmt.Fprintf(w, "%s,%s,%.3f,%v,%v,%d,%d,%s,...AP.SF,0,0,%d,%d,0,0,%d,%d,%d,%s192.0.2.1,17/1,1,%s.000\n",
			start.Format(time.DateTime), end, lasts.Seconds(), f.src, f.dst, f.srcPort, f.dstPort, names[f.protocol],
			packets, packets*(40+random.IntN(1461)), random.IntN(48), random.IntN(48), random.IntN(65536), unset, end)
	}
}

// writeTrace writes 8 million packets of 250,000 flows as `tcpdump -s 96` does, which is 0.8 GB.
func writeTrace(w *bufio.Writer) {
	const packets, snapLen, ethernetLen = 8_000_000, 96, 14
	be, le := binary.BigEndian, binary.LittleEndian
	words := func(b []byte, values ...int) []byte {
		for _, v := range values {
			b = le.AppendUint32(b, uint32(v))
		}
		return b
	}
	random := rand.New(rand.NewPCG(3, 4))
	flows := make([]flow, 250_000)
	for i := range flows {
		flows[i] = drawFlow(random)
	}
	b := words(nil, 0xa1b2c3d4, 4<<16|2, 0, 0, snapLen, 1)
	for i := range packets {
		f := &flows[random.IntN(len(flows))]
		length := [...]int{72, 72, 72 + random.IntN(1428), 1500, 1500}[random.IntN(5)]
		captured := min(snapLen, ethernetLen+length)
		b = words(b, 1_900_000_000+i/1e6, i%1e6, captured, ethernetLen+length)
		end := len(b) + captured
		b = append(b, 2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1)
		if f.src.Is4() {
			b = append(be.AppendUint16(append(b, 8, 0, 0x45, 0), uint16(length)), 0, 0, 0x40, 0, 64, f.protocol, 0, 0)
		} else {
			b = append(be.AppendUint16(append(b, 0x86, 0xdd, 0x60, 0, 0, 0), uint16(length-40)), f.protocol, 64)
		}
		b, _ = f.src.AppendBinary(b)
		b, _ = f.dst.AppendBinary(b)
		b = be.AppendUint16(be.AppendUint16(b, f.srcPort), f.dstPort)
		_, _ = w.Write(append(b, make([]byte, end-len(b))...)) // Flush returns the error
		b = b[:0]
	}
}
