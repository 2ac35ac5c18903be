package xdp

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/host/nic"
)

// model is a driver as its source has it. It is written apart from the table in package
// nic, so that the two can disagree.
type model struct {
	driver   string
	unit     int         // of the NIC's receive buffer
	plainMTU int         // the most that it attaches at, for a program without fragments
	jumbo    nic.Version // from which it attaches above that, for one with them
	chains   bool        // in zero-copy mode, from Linux 6.6
	rxRing   int
}

var models = []model{
	{driver: "igb", unit: 1024, plainMTU: 3046, rxRing: 256},
	{driver: "igc", unit: 1024, plainMTU: 1500, rxRing: 256},
	{driver: "ixgbe", unit: 1024, plainMTU: 3050, rxRing: 512},
	{driver: "i40e", unit: 128, plainMTU: 3046, jumbo: linux(6, 4), chains: true, rxRing: 512},
	{driver: "ice", unit: 128, plainMTU: 3046, jumbo: linux(6, 3), chains: true, rxRing: 2048},
	{driver: "mlx5_core", unit: 1, plainMTU: 3498, jumbo: linux(6, 4), rxRing: 1024}, // with striding RQ
}

func (m model) takesJumbo(version nic.Version) bool {
	return m.jumbo.Major != 0 && !version.Before(m.jumbo)
}

func linux(major, minor int) nic.Version { return nic.Version{Major: major, Minor: minor} }

func (m model) survey(version nic.Version, mtu int) *nic.Survey {
	s := &nic.Survey{
		Interface: &nic.Interface{Name: "eth1", Driver: m.driver, MTU: mtu, Queues: 64},
		Linux:     version, RxRing: m.rxRing,
	}
	if !version.Before(linux(6, 3)) {
		s.XDPSupport = nic.XDPSupport{
			Fragments: m.takesJumbo(version),
			Reported:  true, Basic: true, Native: true, ZeroCopy: true, Chains: m.chains &&
				!version.Before(linux(6, 6)),
		}
	}
	return s
}

// corruption returns what goes wrong if the driver is given the plan's program and buffers.
func (m model) corruption(s *nic.Survey, p *Plan, mode datapath.Mode) string {
	l := p.zeroCopy
	longest := s.MTU + 26
	fits := longest <= (l.Chunk-256)/m.unit*m.unit
	switch {
	case mode == datapath.ModePacket:
	case s.MTU > m.plainMTU && (!m.takesJumbo(s.Linux) || !p.fragments):
		return "the attach fails"
	case s.Linux.Before(linux(5, 18)) && (p.fragments || p.spillBytes > 0):
		return "the program does not load"
	case mode == datapath.ModeCopy:
	case l.Chained && !s.Chains:
		return "the bind fails"
	case !fits && !l.Chained:
		return "the host loses its large packets"
	case !fits && s.Linux.Before(linux(7, 3)):
		return "the host's large packets are corrupted"
	case l.RxBuffers <= s.RxRing:
		return "the fill ring runs dry"
	case m.driver == "ice" && s.Linux.Major == 5 && s.Linux.Minor >= 18:
		return "completions are held back"
	case (m.driver == "mlx5_core" && s.Linux.Before(linux(6, 1))) != (l.FirstQueue == s.Queues):
		return "the queue is out of range"
	}
	return ""
}

var sender = needs{Ports: 1, RxBuffers: 1024, LargestFrame: 1106}

func TestNoPlanHarmsTheHostAndEachCureWorks(t *testing.T) {
	versions := []nic.Version{linux(5, 15), linux(5, 19), linux(6, 1), linux(6, 5), linux(6, 12), linux(7, 3)}
	rapid.Check(t, func(t *rapid.T) {
		mtu := rapid.OneOf(rapid.IntRange(576, 9000), rapid.SampledFrom([]int{998, 999, 1500, 1767, 3047, 3499})).
			Draw(t, "mtu")
		need := sender
		need.LargestFrame = rapid.IntRange(60, min(mtu, 4160)+18).Draw(t, "frame")
		for _, m := range models {
			for _, version := range versions {
				s := m.survey(version, mtu)
				p := newPlan(s, need)
				mode, why := p.Mode(ZeroCopyAuto)
				if corruption := m.corruption(s, p, mode); corruption != "" {
					t.Fatalf("%s on %v in %s mode: %s", m.driver, version, mode, corruption)
				}
				if why == nil || why.Cure == "" {
					continue
				}
				if _, err := fmt.Sscanf(why.Cure, "ip link set eth1 mtu %d", &s.MTU); err != nil {
					t.Fatal(why.Cure)
				}
				if _, still := newPlan(s, sender).Mode(ZeroCopyAuto); still != nil && still.Cure != "" {
					t.Fatalf("%s on %v: after %q: %v", m.driver, version, why.Cure, still)
				}
			}
		}
	})
}

// withdraw is what xdp_clear_features_flag does.
func withdraw(s *nic.Survey) { s.XDPSupport = nic.XDPSupport{Reported: true} }

func TestEachRefusalNamesItsCauseAndCure(t *testing.T) {
	for _, c := range []struct {
		driver  string
		version nic.Version
		mtu     int
		change  func(*nic.Survey)
		want    string
	}{
		{"igb", linux(7, 3), 1500, nil, "zerocopy <nil>"},
		{"igc", linux(7, 3), 1501, nil, "packet igc takes no XDP program at a link MTU of 1501"},
		{"mlx5_core", linux(6, 12), 3498, nil, "zerocopy <nil>"},
		{"mlx5_core", linux(6, 12), 4200, nil, "MTU of 3498 and not 4200: run `ip link set eth1 mtu 3498`"},
		{"mlx5_core", linux(5, 15), 1500, nil, "zerocopy <nil>"},
		{"mlx5_core", linux(5, 15), 9000, nil, "packet mlx5_core takes no XDP program at a link MTU of 9000"},
		{
			"mlx5_core", linux(7, 3), 1500, func(s *nic.Survey) { withdraw(s); s.Merging = []string{"rx-gro-hw"} },
			"run `ethtool -K eth1 rx-gro-hw off`",
		},
		{"ena", linux(6, 12), 1500, func(s *nic.Survey) { withdraw(s); s.MostQueues = 64 }, "-L eth1 combined 32"},
		{"gve", linux(6, 12), 1460, withdraw, "packet gve takes no XDP program in this machine type's queue format"},
		{"e1000e", linux(6, 12), 9000, withdraw, "copy its driver, e1000e, has none"},
		{"ice", linux(6, 1), 9000, nil, "packet ice takes no XDP program at a link MTU of 9000"},
		{"mlx5_core", linux(6, 1), 9000, func(s *nic.Survey) {
			s.PrivateFlags = map[string]bool{"rx_striding_rq": false}
		}, "copy with mlx5_core each frame has to fit one buffer"},
		{"ixgbe", linux(7, 3), 1500, func(s *nic.Survey) { s.VFs = 2 }, "while it has virtual functions"},
		{"ixgbe", linux(6, 12), 1500, func(s *nic.Survey) { s.CPUs = 128 }, "zerocopy <nil>"},
		{"ixgbe", linux(6, 12), 1500, func(s *nic.Survey) { s.CPUs = 129 }, "packet ixgbe takes no XDP program on a"},
		{"ice", linux(6, 12), 9000, nil, "copy before Linux 7.3, ice may corrupt the host's own packets"},
		{"ice", linux(7, 3), 9000, nil, "zerocopy <nil>"},
		{"ice", linux(5, 18), 1500, nil, "copy on Linux 5.18, ice keeps sent buffers back"},
		{"virtio_net", linux(7, 3), 1500, nil, "zerocopy <nil>"},
		{"virtio_net", linux(7, 3), 1500, func(s *nic.Survey) { s.Module = true }, "copy after some boots, the module"},
		{"bnxt_en", linux(6, 1), 9000, nil, "copy its driver, bnxt_en, has none"},
		{"igb", linux(6, 1), 1500, nil, "copy its driver, igb, has none"},
		{"ixgbevf", linux(6, 1), 1500, nil, "packet AF_XDP hears nothing on eth1"},
		{"hv_netvsc", linux(7, 3), 1500, nil, "packet AF_XDP hears nothing on eth1"},
		{"unheard_of", linux(7, 3), 1500, func(s *nic.Survey) { s.Native = false }, "cannot redirect"},
		{"bonding", linux(7, 3), 1500, func(s *nic.Survey) {
			s.Members = []string{"a",
				"b"}
		}, "runs the program on its members"},
	} {
		s := model{driver: c.driver, chains: c.driver == "ice", jumbo: linux(6, 4)}.survey(c.version, c.mtu)
		if c.change != nil {
			c.change(s)
		}
		mode, why := newPlan(s, sender).Mode(ZeroCopyAuto)
		if why != nil && !slices.Equal(why.Members, s.Members) {
			t.Errorf("%s has the members %q", c.driver, why.Members)
		}
		if got := fmt.Sprintf("%s %v", mode, why); !strings.Contains(got, c.want) {
			t.Errorf("%s on %v at %d: %s", c.driver, c.version, c.mtu, got)
		}
	}
	for driver, want := range map[string]string{"ixgbe": "dcb pfc set dev eth1", "bnxt_en": "ethtool -L eth1"} {
		got := newPlan(model{driver: driver}.survey(linux(7, 3), 1500), sender).explainAttach()
		if !strings.Contains(got, want) {
			t.Errorf("%s: %s", driver, got)
		}
	}
}

func TestLockedMemoryCountsEverySocket(t *testing.T) {
	const mebibyte = 1 << 20
	for _, c := range []struct {
		version nic.Version
		mode    datapath.Mode
		want    int
	}{
		{linux(7, 3), datapath.ModeCopy, 4},
		{linux(7, 3), datapath.ModeZeroCopy, 2 + 8}, // twice the ring of ice
		{linux(5, 15), datapath.ModeCopy, 4 + 63},
	} {
		s := model{driver: "ice", rxRing: 2048}.survey(c.version, 1500)
		if got := newPlan(s, sender).LockedBytes(c.mode); got != c.want*mebibyte {
			t.Errorf("%+v: %d", c, got)
		}
	}
}
