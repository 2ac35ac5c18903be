package pipeline

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rocegen/rocegen/internal/e2e/capturetest"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/lab"
)

var quiet = flag.Bool("quiet", false, "the machine is idle, so a replay of 5 s is held to 1%")

// converse has the kernels of a pair talk TCP and UDP over IPv4 and IPv6, with fragments.
func converse(t *testing.T, pair *lab.Pair) {
	var server net.Listener
	labtest.Check(t, pair.Collector.Do(func() (err error) {
		server, err = net.Listen("tcp", ":8080")
		return err
	}))
	defer server.Close()
	listen(t, pair.Collector, "::", 8080)
	for i, host := range []string{"192.0.2.2:8080", "[2001:db8::2]:8080", "192.0.2.2:8080", "[2001:db8::2]:8080"} {
		var tcp, udp net.Conn
		labtest.Check(t, pair.Sender.Do(func() (err error) {
			if tcp, err = net.Dial("tcp", host); err == nil {
				udp, err = net.Dial("udp", host)
			}
			return err
		}))
		accepted, err := server.Accept()
		labtest.Check(t, err)
		go func() {
			defer tcp.Close()
			_, _ = tcp.Write(make([]byte, 100_000*(i+1))) // the reader counts it
		}()
		if n, err := io.Copy(io.Discard, accepted); n != int64(100_000*(i+1)) {
			t.Fatal(n, err)
		}
		labtest.Check(t, accepted.Close())
		for _, size := range []int{0, 1, 700 + i, 4000} {
			_, err := udp.Write(make([]byte, size))
			labtest.Check(t, err)
		}
		labtest.Check(t, udp.Close())
	}
}

// record returns a capture of a conversation, cut to a snap length.
func record(t *testing.T, pair *lab.Pair) (path string) {
	path = filepath.Join(t.TempDir(), "traffic.pcap")
	tcpdump := labtest.Launch(t, pair.Collector, exec.Command("tcpdump", "-i", lab.Interface, "-s", "128", "-Z", "root",
		"--immediate-mode", "-U", "-w", path)).Await("listening")
	converse(t, pair)
	last := listen(t, pair.Sender, "192.0.2.1", 0)
	labtest.Eventually(t, "tcpdump has written all", func() bool {
		last.send("192.0.2.2", fmt.Sprintf("%x", "that is all"))
		written, _ := os.ReadFile(path)
		return strings.Contains(string(written), "that is all")
	})
	tcpdump.Stop()
	return path
}

// flowBytes sums each flow's IP bytes from tshark's fields, and counts the other frames.
func flowBytes(t *testing.T, path string) (sums map[string]uint64, notIP int) {
	fields := strings.Fields("ip.src ip.dst ip.proto ip.len ipv6.src ipv6.dst ipv6.nxt ipv6.plen ipv6.hopopts.nxt " +
		"ipv6.fraghdr.nxt tcp.srcport tcp.dstport udp.srcport udp.dstport")
	sums = map[string]uint64{}
	for line := range strings.Lines(labtest.Shell(t, nil, "tshark -o ip.defragment:false -o ipv6.defragment:false "+
		"-T fields -E occurrence=f -e "+strings.Join(fields, " -e ")+" -r "+path)) {
		of := map[string]string{}
		for i, value := range strings.Split(strings.TrimSuffix(line, "\n"), "\t") {
			of[fields[i]] = value
		}
		protocol := cmp.Or(of["ip.proto"], of["ipv6.fraghdr.nxt"], of["ipv6.hopopts.nxt"], of["ipv6.nxt"])
		if protocol == "" {
			notIP++
			continue
		}
		end := func(side string) netip.AddrPort {
			port, _ := strconv.Atoi(of[map[string]string{"6": "tcp.", "17": "udp."}[protocol]+side+"port"])
			return netip.AddrPortFrom(netip.MustParseAddr(of["ip."+side]+of["ipv6."+side]), uint16(port))
		}
		length, err := strconv.ParseUint(of["ip.len"]+of["ipv6.plen"], 10, 32)
		labtest.Check(t, err)
		if end("src").Addr().Is6() {
			length += 40
		}
		sums[fmt.Sprintf("%v-%v/%s", end("src"), end("dst"), protocol)] += length
	}
	return sums, notIP
}

func TestEachFlowOfRealTrafficHasTheBytesThatTsharkSums(t *testing.T) {
	t.Parallel()
	labtest.NeedProgram(t, "tcpdump")
	labtest.NeedProgram(t, "tshark")
	path := record(t, labtest.Pair(t, lab.Wire{}))
	want, notIP := flowBytes(t, path)
	var flows []string
	for flow := range want {
		flows = append(flows, flow)
	}
	if len(flows) < 14 || notIP == 0 { // 8 of TCP, 4 of UDP, and the later fragments of each family
		t.Fatalf("the capture has %d frames that are not IP, and the flows %v", notIP, want)
	}
	r := newRig(t)
	check := func(times uint64) {
		t.Helper()
		answers := json.NewDecoder(strings.NewReader(r.query("--json keyincrement", strings.Join(flows, " "))))
		for _, flow := range flows {
			var got struct {
				Flow  string
				Value uint64
			}
			if err := answers.Decode(&got); err != nil || got.Flow != flow || got.Value != times*want[flow] {
				t.Errorf("%s: %+v, %v; want %d", flow, got, err, times*want[flow])
			}
		}
	}
	skipped := fmt.Sprintf(": %d frames that are not IP", notIP)
	r.run(send, "--primitive keyincrement -q 3 --traffic", path).OK(skipped)
	check(1)
	translator := translate(t, r.Sender)
	r.run(report, "--retransmit --primitive keyincrement --traffic", path).OK(skipped)
	finish(translator)
	check(2)
}

func TestAReplayKeepsTheTimingOfItsCapture(t *testing.T) {
	labtest.NeedPlainBinary(t)
	speed, least, most := 10.0, 0.0, 8.0 // a busy machine can only make the process take longer
	if *quiet {
		speed, least, most = 1, 0.99, 1.01
	}
	const packets = 5001 // a millisecond apart
	var frames [][]byte
	for i := range packets {
		frames = append(frames, []byte{
			2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1, 8, 0,
			0x45, 0, 0, 28, 0, 0, 0, 0, 64, 17, 0, 0, 192, 0, 2, 5, 192, 0, 2, 9,
			byte(i >> 8), byte(i), 0, 53, 0, 8, 0, 0,
		})
	}
	path := file(t, "five.pcap", string(capturetest.Pcap(frames...)))
	r := newRig(t, "--slots 256")
	listen(t, r.Sender, "", 40040)
	for _, command := range []string{send, report} {
		start := time.Now()
		result := r.run(command, "--traffic", path, fmt.Sprint("--speed ", speed)).OK()
		s := labtest.Decode[struct{ Reports, Seconds float64 }](result)
		t.Logf("%s: %.4f s", command, s.Seconds)
		if share := s.Seconds * speed / 5; s.Reports != packets || share < least || share > most ||
			time.Since(start).Seconds() < 5/speed {
			t.Errorf("%s: %+v", command, s)
		}
	}
	// The queue takes the whole file on time, and a window of one frame cannot.
	r.run(send, "--window 1 --speed 1M --traffic", path).OK("fell short of --speed")
}

func TestAReplayedCaptureKeepsItsReportersApart(t *testing.T) {
	hosts := []byte{5, 6, 5, 7, 7, 6} // of the reports for keys 0 to 5
	var frames [][]byte
	for key, host := range hosts {
		frames = append(frames, []byte{
			2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1, 8, 0,
			0x45, 0, 0, 39, 0, 0, 0, 0, 64, 17, 0, 0, 192, 0, 2, host, 192, 0, 2, 9,
			0, 1, 0x9c, 0x68, 0, 19, 0, 0, 1, 0, 2, 0, 0, 0, byte(key), 0, 0, 0, 1,
		})
	}
	capture := capturetest.Pcap(frames...)
	r := &rig{t: t, Pair: labtest.Pair(t, lab.Wire{})}
	labtest.Shell(t, r.Sender, "for i in 16 17 18; do ip address add 192.0.2.$i/24 dev "+lab.Interface+"; done")
	translator := listen(t, r.Collector, "192.0.2.2", 40040)
	for flags, addresses := range map[string]int{"": 1, "--loop -n 6": 1, "--src-ip 192.0.2.16-192.0.2.18": 3} {
		for _, piped := range []bool{false, true} {
			if command := "report 192.0.2.2 " + flags; piped {
				p, in := r.piped(command)
				_, err := in.Write(capture)
				labtest.Check(t, cmp.Or(err, in.Close()))
				p.Wait().OK()
			} else {
				r.run(command, "--input", file(t, "reports.pcap", string(capture))).OK()
			}
			hostOf := map[netip.AddrPort]byte{}
			seen := map[netip.Addr]bool{}
			for range hosts {
				var b [12]byte
				labtest.Check(t, translator.SetReadDeadline(time.Now().Add(20*time.Second)))
				_, from, err := translator.ReadFromUDPAddrPort(b[:])
				labtest.Check(t, err)
				host := hosts[b[7]]
				if cmp.Or(hostOf[from], host) != host {
					t.Errorf("%q, piped %v: two reporters send from %v", flags, piped, from)
				}
				hostOf[from] = host
				seen[from.Addr()] = true
			}
			if len(hostOf) != 3 || len(seen) != addresses {
				t.Errorf("%q, piped %v: the reporters are %v", flags, piped, hostOf)
			}
		}
	}
}
