package rocegen

import (
	"github.com/rocegen/rocegen/internal/node"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/scenario"
)

// The link.
type (
	Link     = scenario.Link
	Network  = scenario.Network
	Backend  = scenario.Backend
	ZeroCopy = scenario.ZeroCopy
)

// The backends, and the choices of zero-copy.
const (
	XDP             = scenario.XDP
	Asavie          = scenario.Asavie
	Packet          = scenario.Packet
	Null            = scenario.Null
	ZeroCopyRequire = scenario.ZeroCopyRequire
	ZeroCopyOff     = scenario.ZeroCopyOff
)

func linkOptions(l Link, c *checker) node.Options {
	o, _, err := option.Resolve(scenario.Options{Link: l}, scenario.Load{})
	if c.err == nil {
		c.err = err
	}
	return node.Options{Link: o.Link}
}
