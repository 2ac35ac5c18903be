package doctor

import (
	"context"
	"net/netip"
	"regexp"
	"runtime"
	"strings"

	"github.com/safchain/ethtool"
	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/internal/host/nic"
	"github.com/rocegen/rocegen/internal/node"
	"github.com/rocegen/rocegen/internal/result"
	"github.com/rocegen/rocegen/scenario"
)

// Report is what a bug report needs to say of a host.
type Report struct {
	Version    int               `json:"version"`
	Release    string            `json:"rocegen"`
	Commit     string            `json:"commit"`
	Kernel     string            `json:"kernel"`
	Arch       string            `json:"arch"`
	CPUs       int               `json:"cpus"`
	Interfaces []InterfaceReport `json:"interfaces"`
	Checks     []Check           `json:"checks"`
}

// InterfaceReport describes a NIC.
type InterfaceReport struct {
	Name          string `json:"name"`
	Driver        string `json:"driver"`
	DriverVersion string `json:"driver_version"`
	Firmware      string `json:"firmware"`
	// Model is the PCI vendor and device.
	Model        string          `json:"pci_id,omitempty"`
	MTU          int             `json:"mtu"`
	Queues       int             `json:"queues"`
	RxRing       int             `json:"rx_ring"`
	Gbps         float64         `json:"rate_gbps"`
	XDP          map[string]bool `json:"xdp_features"`
	Features     map[string]bool `json:"features"`
	PrivateFlags map[string]bool `json:"private_flags,omitempty"`
	RoCE         *nic.RoCEEngine `json:"roce_engine,omitempty"`
	Expected     string          `json:"expected_mode"`
	// Tried is empty unless attaching was asked for.
	Tried []Trial `json:"modes_tried"`
}

// Trial is an attempt to open the link in one mode.
type Trial struct {
	Mode  string `json:"mode"`
	Error string `json:"error,omitempty"`
}

func (r *Report) describeHost() {
	var name unix.Utsname
	_ = unix.Uname(&name) // it fails only for a bad pointer
	r.Version, r.Arch, r.CPUs = 1, runtime.GOARCH, runtime.NumCPU()
	r.Kernel = unix.ByteSliceToString(name.Release[:]) + " " + unix.ByteSliceToString(name.Version[:])
	r.Release, r.Commit = result.Release()
}

func (e *examination) describe(f *node.Forecast) InterfaceReport {
	s := f.Survey
	mode, _ := e.expect(f)
	r := InterfaceReport{
		Name: s.Name, Driver: s.Driver, MTU: s.MTU, Queues: s.Queues, RxRing: s.RxRing, Gbps: float64(s.Speed) / 1e9,
		Model:        strings.TrimSpace(s.DeviceFile("vendor") + " " + s.DeviceFile("device")),
		PrivateFlags: s.PrivateFlags, RoCE: s.RoCEEngine(), Expected: string(mode), Tried: []Trial{},
		XDP: map[string]bool{
			"reported": s.Reported, "basic": s.Basic, "redirect": s.Native, "zerocopy": s.ZeroCopy,
			"zerocopy_fragments": s.Chains, "fragments": s.Fragments,
		},
	}
	if tool, err := ethtool.NewEthtool(); err == nil { // what a driver does not tell stays empty
		defer tool.Close()
		info, _ := tool.DriverInfo(s.Name)
		r.DriverVersion, r.Firmware = info.Version, info.FwVersion
		r.Features, _ = tool.Features(s.Name)
	}
	if e.attach {
		r.Tried = tryModes(e.ctx, s.Interface, e.options)
	}
	return r
}

func tryModes(ctx context.Context, wire *nic.Interface, o node.Options) (trials []Trial) {
	o.Log = nil
	for _, way := range []struct {
		mode     string
		backend  scenario.Backend
		zeroCopy scenario.ZeroCopy
	}{
		{"zerocopy", scenario.XDP, scenario.ZeroCopyRequire},
		{"copy", scenario.XDP, scenario.ZeroCopyOff},
		{"packet", scenario.Packet, scenario.ZeroCopyOff},
	} {
		o.Backend, o.ZeroCopy = way.backend, way.zeroCopy
		f, err := node.Plan(wire, o)
		if err == nil {
			_, err = f.Try(ctx)
		}
		trial := Trial{Mode: way.mode}
		if err != nil {
			trial.Error = err.Error()
		}
		trials = append(trials, trial)
	}
	return trials
}

var (
	// macOrKey also matches an interface that is named after its MAC address, and what a peer tells of its memory.
	macOrKey = regexp.MustCompile(`(?i)\b[0-9a-f]{2}(:[0-9a-f]{2}){5}\b|\b(en|wl)x[0-9a-f]{12}\b|` +
		`\b(address|rkey) 0x[0-9a-f]+|private data[^;]*`)
	mayBeIP = regexp.MustCompile(`[0-9a-fA-F]*(:[0-9a-fA-F]*){2,}(\.[0-9]+){0,3}|[0-9]+(\.[0-9]+){3}`)
)

// Anonymize takes the addresses out of the report, and the name of the collector.
func (r *Report) Anonymize(host string) {
	const hidden = "ADDRESS"
	hide := func(texts ...*string) {
		for _, text := range texts {
			*text = mayBeIP.ReplaceAllStringFunc(*text, func(word string) string {
				for _, end := range []string{"", ":"} {
					if _, err := netip.ParseAddr(strings.TrimSuffix(word, end)); err == nil {
						return hidden + end
					}
				}
				return word
			})
			*text = macOrKey.ReplaceAllString(*text, hidden)
			if host != "" {
				*text = strings.ReplaceAll(*text, host, hidden)
			}
		}
	}
	for i := range r.Checks {
		hide(&r.Checks[i].Detail, &r.Checks[i].Fix)
	}
	for i := range r.Interfaces {
		iface := &r.Interfaces[i]
		hide(&iface.Name)
		if iface.RoCE != nil {
			hide(&iface.RoCE.Interface)
		}
		for n := range iface.Tried {
			hide(&iface.Tried[n].Error)
		}
	}
}
