package node

import (
	"errors"
	"fmt"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/internal/host/admission"
	"github.com/rocegen/rocegen/internal/option"
)

// settleAdmission decides who may connect to a collector. It comes before the link is opened.
func (s *Node) settleAdmission() (err error) {
	o := &s.Options
	iface := s.Path.Routed
	switch {
	case o.Allow != nil:
		s.Admission.Only = o.Allow
		return nil
	case !o.wired():
		s.Admission.Only = admission.Any
		return nil
	case s.Path.Foreign:
		s.Admission, err = admission.OwnSubnets(iface, NotOwned)
		return err
	}
	s.requests, err = admission.ListenForRequests(iface, s.Addresses, func(source netip.Addr) {
		o.Notice(fmt.Sprintf("this host did not let in a connect request from %v; "+
			"to admit it, accept UDP port 4791 in the firewall, or give %v", source, option.Allow))
	})
	switch {
	case errors.Is(err, unix.EADDRINUSE):
		s.Admission, err = admission.OwnSubnets(iface, "while another stack holds UDP port 4791")
		return err
	case err != nil:
		return fmt.Errorf("have the firewall judge connect requests: %w; %v does without it", err, option.Allow)
	}
	s.closers = append(s.closers, s.requests)
	return nil
}

// NotOwned is why the firewall cannot judge on a path that is Foreign.
const NotOwned = "for an address that the host does not own"

// allows checks a source where the firewall does not, and tells of the first that it refuses.
func (s *Node) allows(source netip.Addr) bool {
	if s.Admission.Admits(source) {
		return true
	}
	s.firstRefusal.Do(func() {
		s.Options.Notice(fmt.Sprintf("refused a connect request from %v, which is not in %v; "+
			"%v says who is admitted", source, s.Admission.Only, option.Allow))
	})
	return false
}

// AdmitsClient checks the source of a TCP connection, and counts a refusal.
func (s *Node) AdmitsClient(source netip.Addr) bool {
	if s.allows(source) {
		return true
	}
	s.refusedClients.Add(1)
	return false
}
