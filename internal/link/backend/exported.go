package backend

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/host/nic"
	"github.com/rocegen/rocegen/internal/link"
	"github.com/rocegen/rocegen/internal/usage"
)

// OpenExported is Open for the packages under datapath. It looks the interface up,
// fills in their defaults, and words its errors for their users.
func OpenExported(ctx context.Context, name string, c Config) (datapath.Link, error) {
	if err := c.complete(name); err != nil {
		return nil, err
	}
	opened, err := Open(ctx, c)
	if err != nil {
		return nil, reworded{err}
	}
	return opened, nil
}

func (c *Config) complete(name string) (err error) {
	const shortestFrame = 60
	const linkHeaders = link.EthernetLen + 4 // with a VLAN tag
	if name == "" {
		return usage.Errorf("Options.Interface is empty; name an interface, such as eth1")
	}
	c.Interface, err = nic.ByName(name)
	if err != nil {
		return err
	}
	if !c.Interface.Ethernet {
		return usage.Errorf("%s is not an Ethernet interface; name another in Options.Interface", name)
	}
	if !c.Interface.Up {
		return downError(name)
	}
	largest := min(linkHeaders+c.Interface.MTU, link.LargestFrame)
	c.LargestFrame = cmp.Or(c.LargestFrame, largest)
	if c.LargestFrame < shortestFrame || c.LargestFrame > largest {
		return usage.Errorf("Options.LargestFrame is %d, and %s, with an MTU of %d, allows %d to %d",
			c.LargestFrame, name, c.Interface.MTU, shortestFrame, largest)
	}
	if len(c.Queues) == 0 {
		c.Queues = []int{0}
	}
	c.refuseLonger = true
	c.RxBuffers = 2048
	c.Patience = 10 * time.Second
	c.Notice = func(string) {}
	if len(c.Addresses) == 0 {
		c.Addresses, err = addressesOf(c.Interface)
		return err
	}
	c.Addresses, err = link.PlainAddresses(c.Addresses)
	return err
}

func downError(name string) error {
	return fmt.Errorf("%s: %w; run `ip link set %[1]s up`", name, datapath.ErrLinkDown)
}

func addressesOf(iface *nic.Interface) (addresses []netip.Addr, err error) {
	prefixes, err := iface.Addresses()
	for _, prefix := range prefixes {
		addresses = append(addresses, prefix.Addr())
	}
	return addresses, err
}

// exportedTerms turns the options of the root package, which the backends' messages
// name, into those of the packages under datapath.
var exportedTerms = strings.NewReplacer(
	"`rocegen demo` or Link.Backend null, which need", "package datapath/memory, which needs",
	"Link.Backend packet", "package datapath/packet",
	"Link.Backend asavie", "Options.Asavie",
	"or Link.Backend xdp", "or leave Options.Asavie off",
	"Link.MTU 2048", "an Options.LargestFrame of at most 3840",
	"Link.Interface", "Options.Interface",
	"Link.Queues", "Options.Queues",
	"Link.ZeroCopy auto", "ZeroCopyAuto",
)

type reworded struct{ cause error }

func (r reworded) Error() string { return exportedTerms.Replace(r.cause.Error()) }
func (r reworded) Unwrap() error { return r.cause }
