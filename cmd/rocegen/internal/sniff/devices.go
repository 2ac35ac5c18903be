package sniff

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/vishvananda/netlink"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/xdp"
	"github.com/rocegen/rocegen/internal/host/nic"
	"github.com/rocegen/rocegen/internal/node"
	"github.com/rocegen/rocegen/internal/units"
)

// Device is an interface or an RDMA port. What the kernel does not tell is absent.
type Device struct {
	// Name is what `dump -i` takes: eth1, mlx5_0, or mlx5_0:2 for a further port.
	Name        string  `json:"name"`
	Kind        string  `json:"kind"` // interface or rdma
	Description string  `json:"description"`
	State       string  `json:"state"`
	Driver      string  `json:"driver,omitempty"`
	Bus         string  `json:"bus,omitempty"`
	SpeedGbps   float64 `json:"speed_gbps,omitempty"`
	NUMANode    *int    `json:"numa_node,omitempty"`

	MAC        string         `json:"mac,omitempty"`
	MTU        int            `json:"mtu,omitempty"`
	Queues     int            `json:"queues,omitempty"`
	Addresses  []netip.Prefix `json:"addresses,omitempty"`
	NativeXDP  *bool          `json:"native_xdp,omitempty"`
	ZeroCopy   *bool          `json:"zerocopy,omitempty"`
	XDPProgram string         `json:"xdp_program,omitempty"`
	// Mode is what a run is expected to get, and Hindrance why not one that the driver has.
	Mode      datapath.Mode `json:"mode,omitempty"`
	Hindrance string        `json:"hindrance,omitempty"`

	// For an interface, RDMADevice names the device that has a port on it.
	RDMADevice string `json:"rdma_device,omitempty"`
	Port       int    `json:"port,omitempty"`
	Interface  string `json:"iface,omitempty"`
	LinkLayer  string `json:"link_layer,omitempty"`
	GUID       string `json:"guid,omitempty"`
}

// Devices returns the interfaces of the calling thread's namespace, then the RDMA ports.
func Devices() ([]Device, error) {
	links, err := netlink.LinkList()
	if err != nil {
		return nil, fmt.Errorf("list the interfaces: %w", err)
	}
	var list []Device
	ports := hostRDMAPorts()
	for _, link := range links {
		d := describe(nic.Describe(link))
		if i := slices.IndexFunc(ports, func(p Device) bool { return p.Interface == d.Name }); i >= 0 {
			d.RDMADevice = ports[i].Name
		}
		d.Description = d.describeInterface()
		list = append(list, d)
	}
	return append(list, ports...), nil
}

func describe(i *nic.Interface) Device {
	d := Device{
		Name: i.Name, Kind: "interface", State: "down", Driver: i.Driver, Bus: i.Bus, SpeedGbps: float64(i.Speed) / 1e9,
		NUMANode: numaNode(i.DeviceFile("numa_node")), MTU: i.MTU, Queues: i.Queues,
	}
	if i.Carrier {
		d.State = "up"
	} else if i.Up {
		d.State = "no carrier"
	}
	if i.Ethernet {
		d.MAC = net.HardwareAddr(i.MAC[:]).String()
	} else if i.Name == "lo" {
		d.Driver = "loopback"
	}
	d.Addresses, _ = i.Addresses() // an interface that has just gone has none
	if forecast, err := node.Plan(i, node.Options{}); err == nil {
		d.expect(forecast)
	}
	if i.Program != 0 {
		d.XDPProgram = xdp.Occupant(i.Index)
	}
	return d
}

func (d *Device) expect(f *node.Forecast) {
	if f.Survey.Reported {
		d.NativeXDP = &f.Survey.Native
		d.ZeroCopy = &f.Survey.ZeroCopy
	}
	mode, why := f.Mode()
	if !f.Survey.Ethernet || why == nil && !f.Survey.Reported { // there only an attach can tell
		return
	}
	d.Mode = mode
	if why != nil && (mode == datapath.ModePacket || !f.Plan.CopyOnly) {
		d.Hindrance = why.Error()
	}
}

func numaNode(text string) *int {
	if n, err := strconv.Atoi(text); err == nil && n >= 0 {
		return &n
	}
	return nil
}

// hardware returns the parts of a description that both kinds have.
func (d *Device) hardware() (parts []string) {
	if d.Driver != "" {
		parts = append(parts, strings.TrimSuffix(d.Driver+" at "+d.Bus, " at "))
	}
	if d.SpeedGbps > 0 {
		parts = append(parts, units.SI(d.SpeedGbps*1e9)+"b/s")
	}
	if d.NUMANode != nil {
		parts = append(parts, fmt.Sprint("NUMA node ", *d.NUMANode))
	}
	return parts
}

func (d *Device) describeInterface() string {
	parts := append(d.hardware(), fmt.Sprintf("MTU %d", d.MTU), fmt.Sprintf("queues: %d", d.Queues))
	switch {
	case d.NativeXDP == nil:
		parts = append(parts, "XDP support not reported (that takes Linux 6.3)")
	case *d.ZeroCopy:
		parts = append(parts, "native XDP with zero-copy")
	case *d.NativeXDP:
		parts = append(parts, "native XDP without zero-copy")
	default:
		parts = append(parts, "no native XDP")
	}
	if d.XDPProgram != "" {
		parts = append(parts, "XDP hook held by "+d.XDPProgram)
	}
	if d.RDMADevice != "" {
		parts = append(parts, "RDMA device "+d.RDMADevice)
	}
	for _, prefix := range d.Addresses {
		if !prefix.Addr().IsLinkLocalUnicast() {
			parts = append(parts, prefix.String())
		}
	}
	if d.Hindrance != "" {
		parts = append(parts, fmt.Sprintf("runs in %s mode (%s)", d.Mode, d.Hindrance))
	}
	return strings.Join(parts, ", ")
}
