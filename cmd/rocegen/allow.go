package main

import (
	"net/netip"

	"github.com/spf13/pflag"

	"github.com/rocegen/rocegen/internal/host/admission"
)

// registerAllow adds --allow to a command whose peers do what the verb says.
func registerAllow(f *pflag.FlagSet, to *[]netip.Prefix, verb string) {
	add := func(text string) error {
		sources, err := admission.Parse(text)
		*to = append(*to, sources...)
		return err
	}
	f.Var(&flagValue{kind: "PREFIX,…|any", adds: true, set: add}, "allow",
		"exactly these sources may "+verb+" (default: those that the host's firewall lets in)")
}
