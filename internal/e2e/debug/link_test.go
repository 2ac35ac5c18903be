package debug

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/capturetest"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/lab"
)

func collect(t *testing.T, n *lab.Namespace, args ...string) *labtest.Process {
	return labtest.Collect(t, n, "--slots 1Ki --store", t.TempDir(), strings.Join(args, " "))
}

func TestResolveAgreesWithIP(t *testing.T) {
	t.Parallel()
	pair := labtest.Pair(t, lab.Wire{})
	labtest.Shell(t, pair.Collector, "ip addr add fe80::2/64 dev eth1 nodad")
	labtest.Shell(t, pair.Sender, "ip addr flush dev eth1 scope link; ip addr add fe80::1/64 dev eth1 nodad; "+
		"ip route add 198.51.100.0/24 via 192.0.2.2 mtu 1000; ip route add 2001:db8:1::/64 via 2001:db8::2")
	type record struct {
		Iface, SGID, DGID, Neighbour string
		Src                          string `json:"src_ip"`
		NextHop                      string `json:"next_hop"`
		SrcMAC                       string `json:"src_mac"`
		DstMAC                       string `json:"dst_mac"`
		MTU                          int    `json:"path_mtu"`
		Local                        bool
	}
	type entry struct{ Dev, Gateway, Prefsrc, Lladdr, Address string }
	ip := func(args string) entry { return lines[[]entry](t, labtest.Shell(t, pair.Sender, "ip -j "+args))[0][0] }
	resolve := func(args string) *labtest.Result { return labtest.Run(t, pair.Sender, "resolve --json", args) }
	for address, mtu := range map[string]int{
		"192.0.2.2": 1024, "198.51.100.7": 512, "2001:db8::2": 1024, "2001:db8:1::7": 1024, "fe80::2%eth1": 1024,
	} {
		labtest.Shell(t, pair.Sender, "ip neigh flush all")
		got := labtest.Decode[record](resolve(address).OK())
		dst, _, _ := strings.Cut(address, "%")
		route := ip("route get " + strings.ReplaceAll(address, "%", " oif "))
		mapped := ""
		if strings.Contains(dst, ".") {
			mapped = "::ffff:"
		}
		hop := cmp.Or(route.Gateway, dst)
		want := record{
			route.Dev, mapped + route.Prefsrc, mapped + dst, got.Neighbour, route.Prefsrc, hop,
			ip("link show eth1").Address, ip("neigh show " + hop).Lladdr, mtu, false,
		}
		if got != want || got.DstMAC == "" {
			t.Errorf("%s:\n got %+v\nwant %+v", address, got, want)
		}
	}
	mac := labtest.Decode[record](resolve("192.0.2.2").OK()).DstMAC
	for _, state := range []string{"stale", "incomplete", "failed"} {
		labtest.Shell(t, pair.Sender, fmt.Sprintf("ip neigh replace 192.0.2.2 dev eth1 lladdr %s nud %s", mac, state))
		got := labtest.Decode[record](resolve("192.0.2.2 --timeout 20s").OK())
		if got.DstMAC != mac || got.Neighbour != state {
			t.Errorf("%s: %+v", state, got)
		}
	}
	if got := labtest.Decode[record](resolve("192.0.2.2 --src-ip 192.0.2.77").OK()); got.Src != "192.0.2.77" ||
		got.DstMAC != mac {
		t.Errorf("a foreign source: %+v", got)
	}
	if got := labtest.Decode[record](resolve("192.0.2.1").OK("address of this host")); !got.Local {
		t.Errorf("a local destination: %+v", got)
	}
	resolve("192.0.2.9 --timeout 100ms").Fails(1, "did not answer ARP")
	resolve("203.0.113.1").Fails(1, "no route")
	resolve("192.0.2.2 --src-ip 2001:db8::1").Fails(2, "families")
	resolve("fe80::2").Fails(2, "link-local")
}

func TestATraceAccountsForEveryFrame(t *testing.T) {
	t.Parallel()
	type event struct {
		Event, Step, Result                             string
		Producer, Count, Published, Completed, Received int
		NotShown                                        int `json:"not_shown"`
		Descriptors                                     []struct {
			frame
			Src          string
			Index        int
			Continuation bool
		}
	}
	for args, steps := range map[string]string{
		"--backend xdp":                           "load attach socket umem rings bind",
		"--backend asavie":                        "load attach bind",
		"--backend packet":                        "bind carrier",
		"--backend xdp --primitive write -s 4096": "load attach socket umem rings bind",
	} {
		t.Run(args, func(t *testing.T) {
			wire := lab.Wire{Queues: 2}
			if strings.Contains(args, "4096") {
				wire.MTU = 4200 // the frames span buffers
			}
			pair := labtest.Pair(t, wire)
			pcap := write(t, nil)
			trace := write(t, nil)
			collect(t, pair.Collector)
			labtest.Run(t, pair.Sender, "send 192.0.2.2 --json -n 100 --pcap", pcap, "--trace", trace, args).OK()
			var traced []frame
			var setup []string
			var published, received int
			events := lines[event](t, string(read(t, trace)))
			for _, e := range events {
				setup = append(setup, e.Step)
				for _, d := range e.Descriptors {
					if !d.Continuation {
						traced = append(traced, d.frame)
					}
					if e.Event == "receive" {
						received++
						continue
					}
					if d.Index != published || d.Index >= e.Producer || d.Src != "192.0.2.1" && !d.Continuation {
						t.Fatalf("descriptor %d: %+v", published, e)
					}
					published++
				}
			}
			holds(t, strings.Join(setup, " "), steps)
			recorded := dump(t, pcap)
			for i := range recorded {
				recorded[i].Frame = 0
			}
			order := func(a, b frame) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) }
			slices.SortFunc(recorded, order)
			slices.SortFunc(traced, order)
			if len(recorded) < 100 || !slices.Equal(traced, recorded) {
				t.Errorf("%d frames traced, %d recorded", len(traced), len(recorded))
			}
			end := events[len(events)-1]
			if end.Event != "end" || end.Published != published || end.Completed != published ||
				end.Received != received || end.NotShown != 0 {
				t.Errorf("%d published, %d received: %+v", published, received, end)
			}
		})
	}
}

func TestTheNullBackendIsTracedToStandardOutput(t *testing.T) {
	t.Parallel()
	r := labtest.Run(t, nil, "send --backend null -n 100 --trace -").OK("200 sent")
	if n := strings.Count(r.Stdout, "RC_RDMA_WRITE_ONLY"); n != 200 {
		t.Errorf("%d frames in %.2000s", n, r.Stdout)
	}
}

func TestSamplingBoundsATrace(t *testing.T) {
	t.Parallel()
	pair := labtest.Pair(t, lab.Wire{})
	trace := write(t, nil)
	collect(t, pair.Collector)
	took := labtest.Run(t, pair.Sender, "send 192.0.2.2 -n 50k --trace-frames 10 --trace", trace).OK().Took
	text := string(read(t, trace))
	holds(t, text, "step=bind queue=0 iface=eth1 flags=XDP_COPY|XDP_USE_NEED_WAKEUP result=ok",
		"doorbell queue=0 ring=tx producer=1 consumer=1 count=1", "CM REQ port=1337", "end published=100")
	if n := strings.Count(text, "\n"); n > 1000+int(200*took.Seconds()) {
		t.Errorf("%d lines in %v", n, took)
	}
}

func TestLiveCaptureTakesNothingFromTheHost(t *testing.T) {
	t.Parallel()
	pair := labtest.Pair(t, lab.Wire{})
	collect(t, pair.Collector, "--backend packet")
	for _, args := range []string{"192.0.2.2", "2001:db8::2 --pcp 3"} {
		live := labtest.Start(t, pair.Collector, "dump -i eth1 --json -v").Ready()
		pcap := write(t, nil)
		labtest.Run(t, pair.Sender, "send --json -n 50 --pcap", pcap, args).Delivered(100)
		labtest.Eventually(t, "the DREQ shows", func() bool { return strings.Contains(live.Stdout(), `"DREQ"`) })
		out := live.Stop().OK().Stdout
		var psns []uint64
		for _, f := range lines[frame](t, out) {
			if f.Opcode == 10 && f.ICRC == "ok" {
				psns = append(psns, f.PSN)
			}
		}
		want := dump(t, pcap, "--opcode 10")
		if len(psns) != len(want) || psns[0] != want[0].PSN ||
			strings.Contains(out, `"pcp":3`) != strings.Contains(args, "pcp") {
			t.Errorf("%s: %d WRITEs of %d in %.2000s", args, len(psns), len(want), out)
		}
	}
	labtest.Run(t, pair.Sender, "dump -i eth7").Fails(2, "no interface", "eth1")
}

// No NIC here has a sniffer, so a script stands in for tcpdump.
func TestAnRDMADeviceIsCapturedByTcpdump(t *testing.T) {
	n := labtest.Namespace(t)
	dir := t.TempDir()
	script := fmt.Sprintf("#!/bin/sh\n[ \"$*\" = '-i mlx5_9:2 -s 0 -U -w -' ] && exec /bin/cat %s\n"+
		"echo No such device >&2; exit 1\n", capturetest.Recorded("rej"))
	labtest.Check(t, os.WriteFile(filepath.Join(dir, "tcpdump"), []byte(script), 0o755))
	labtest.Binary(t)
	t.Setenv("PATH", dir)
	holds(t, labtest.Run(t, n, "dump -i mlx5_9:2").OK().Stdout, "CM REQ", "CM REJ 8")
	labtest.Run(t, n, "dump -i mlx5_8").Fails(2, "no interface or RDMA device", "No such device")
	t.Setenv("PATH", t.TempDir())
	labtest.Run(t, n, "dump -i mlx5_8").Fails(2, "takes tcpdump")
}

func TestDoctorNamesEachFault(t *testing.T) {
	t.Parallel()
	const silence = "--timeout 2s"
	for _, c := range []struct {
		check, fix            string
		sender, bridge, under string // the scripts that make the fault, and a command to run under
		args                  string
	}{
		{},
		{check: "privileges", fix: "setcap", under: "setpriv --bounding-set=-net_raw,-net_admin"},
		{
			check: "locked memory",
			fix:   "prlimit",
			under: "prlimit --memlock=65536 setpriv --bounding-set=-ipc_lock,-sys_resource",
		},
		{check: "xdp hook", fix: "xdp off"},
		{check: "carrier", fix: "eth1", bridge: "ip link set host1 down"},
		{check: "route", fix: "ip route add", sender: "ip route del 192.0.2.0/24"},
		{check: "neighbour", fix: "ip neigh", bridge: "ip link set host2 nomaster", args: silence},
		{check: "mtu", fix: "--mtu 512", bridge: "ip link set host2 mtu 1000"},
		{check: "cm probe", fix: "nft", args: silence},
	} {
		t.Run(cmp.Or(c.check, "healthy"), func(t *testing.T) {
			net := labtest.NewBridged(t, lab.Wire{})
			collect(t, net.Collector)
			labtest.Shell(t, net.Sender, c.sender)
			labtest.Shell(t, net.Switch, c.bridge)
			switch c.check {
			case "xdp hook":
				labtest.Start(t, net.Sender, "send 192.0.2.2 -v --backend xdp --rate 10 -D 60s").Await("SEND")
				holds(t, labtest.Run(t, net.Sender, "devices").OK().Stdout, `held by program "rocegen"`)
			case "cm probe":
				labtest.Rule(t, net.Switch, "udp dport 4791 drop")
			}
			words := strings.Fields(c.under + " " + labtest.Binary(t) + " doctor 192.0.2.2 --json " + c.args)
			r := labtest.Launch(t, net.Sender, exec.Command(words[0], words[1:]...)).Wait().Fails(min(1, len(c.check)),
				c.check)
			checks := labtest.Decode[struct {
				Checks []struct{ Check, Status, Fix string }
			}](r).Checks
			for _, got := range checks {
				if (got.Status == "fail") != (got.Check == c.check) ||
					got.Status == "fail" && !strings.Contains(got.Fix, c.fix) || c.check == "" && got.Status == "skip" {
					t.Errorf("%+v in %s", got, r.Stdout)
				}
			}
			if len(checks) != 14 {
				t.Errorf("%d checks", len(checks))
			}
		})
	}
}
