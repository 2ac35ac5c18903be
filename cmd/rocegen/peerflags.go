package main

import (
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/internal/hook"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/roce"
)

var serviceNames = []string{string(rocegen.ServiceRC), string(rocegen.ServiceUC)}

// registerHandshake adds the flags that say what kind of program accepts the connection.
func (s *senderFlags) registerHandshake(cmd *cobra.Command) {
	o := &s.options
	group(cmd, "Peer", func(f *pflag.FlagSet) {
		f.Var(named(&o.Peer, hook.PeerNames), "peer", "dta tells its region in a SEND; cm is any RDMA-CM program; "+
			"perftest is a server such as ib_write_bw, with or without -R")
		f.Var(parsed("REGION", &o.Region, s.parseRegion), "region",
			"the memory of --peer cm, which it implies, or of --remote: addr=…,len=…,rkey=…")
		f.StringVar(&o.RegionFrom, "region-from", "", "read the region from the REP's private data or the first "+
			"SEND, by `FIELDS` such as rep:addr=be64@0,rkey=be32@8,len=be32@12 or send:…; implies --peer cm")
		f.Var(parsed("HEX", &o.PrivateData, parseHex), "private-data", "up to 56 bytes for the program, in the REQ")
		f.Var(count(&o.SourcePort, 1, math.MaxUint16), "src-port",
			"UDP source port of the first queue pair; the others count up (default: random, from 49152)")
	})
}

// registerPeer adds those and the flags for queue pairs that need no handshake.
func (s *senderFlags) registerPeer(cmd *cobra.Command) {
	s.registerHandshake(cmd)
	group(cmd, "Peer", func(f *pflag.FlagSet) {
		f.Var(&flagValue{kind: "QP", adds: true, set: s.addRemote}, "remote",
			"no handshake and no DREQ: use the queue pair qpn=…,psn=…,addr=…,len=…,rkey=…; repeat it for more. "+
				"psn is asked for if left out; local-qpn= is ours, and port= names its store")
		f.Var(named(&s.options.Service, serviceNames), "service",
			"uc has no ACKs and implies --transport blind; it needs --remote, or perftest without -R")
	})
}

func (s *senderFlags) registerResume(cmd *cobra.Command) {
	group(cmd, "Peer", func(f *pflag.FlagSet) {
		f.StringVar(&s.options.Resume, "resume", "",
			"no handshake and no DREQ: use the connection that `DIR` holds from connect or from DTA's script")
	})
}

func parseHex(text string) ([]byte, error) {
	digits := strings.NewReplacer(" ", "", ":", "").Replace(strings.TrimPrefix(strings.ToLower(text), "0x"))
	data, err := hex.DecodeString(digits)
	if err != nil {
		return nil, errors.New("expected two hexadecimal digits for each byte, such as 01ab02cd")
	}
	return data, nil
}

// fieldSet is the parsers of a value such as qpn=17,psn=0, by name.
type fieldSet map[string]*flagValue

// set reads such a value, and returns the names that it has.
func (f fieldSet) set(text string, required ...string) (given []string, err error) {
	for item := range strings.SplitSeq(text, ",") {
		name, value, _ := strings.Cut(strings.TrimSpace(item), "=")
		if f[name] == nil || slices.Contains(given, name) {
			return nil, fmt.Errorf("%q: expected NAME=VALUE, each once, of %s",
				item, strings.Join(slices.Sorted(maps.Keys(f)), ", "))
		}
		if err := f[name].Set(value); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		given = append(given, name)
	}
	return given, needFields(given, required...)
}

func needFields(given []string, required ...string) error {
	for _, name := range required {
		if !slices.Contains(given, name) {
			return fmt.Errorf("%s=… is missing", name)
		}
	}
	return nil
}

func regionFields(addr, length *uint64, rkey *roce.RKey) fieldSet {
	return fieldSet{
		"addr": count(addr, 0, math.MaxUint64), "len": count(length, 0, math.MaxInt64),
		"rkey": count(rkey, 0, math.MaxUint32),
	}
}

func (s *senderFlags) parseRegion(text string) (r *rocegen.Region, err error) {
	r = new(rocegen.Region)
	s.regionFields, err = regionFields(&r.Address, &r.Length, &r.RKey).set(text)
	return r, err
}

// checkRegion refuses a region that lacks a field, which the library would take for 0.
func (s *senderFlags) checkRegion() error {
	for _, name := range []string{"addr", "rkey"} {
		told := slices.Contains(s.regionFields, name) || strings.Contains(strings.ToLower(s.options.RegionFrom), name)
		if s.options.Region != nil && !told {
			return usage.Errorf("--region has no %s=…, and --region-from does not read it", name)
		}
	}
	return nil
}

func (s *senderFlags) addRemote(text string) error {
	var p rocegen.Remote
	f := regionFields(&p.Address, &p.Length, &p.RKey)
	f["qpn"] = count(&p.QPN, 2, roce.Mask24)
	f["psn"] = count(&p.PSN, 0, roce.Mask24)
	f["local-qpn"] = count(&p.LocalQPN, 2, roce.Mask24-1)
	f["port"] = count(&p.Port, 1, math.MaxUint16)
	given, err := f.set(text, "qpn")
	region := []string{"addr", "len", "rkey"}
	if err == nil && slices.ContainsFunc(given, func(name string) bool { return slices.Contains(region, name) }) {
		err = needFields(given, region...)
	}
	p.FindPSN = !slices.Contains(given, "psn")
	s.options.Remote = append(s.options.Remote, p)
	return err
}

// registerPeers adds the flags that let a collector take other senders than those of RDMA-CM.
func registerPeers(cmd *cobra.Command, o *rocegen.CollectorOptions) {
	addFixed := func(text string) error {
		var p rocegen.FixedPair
		_, err := fieldSet{
			"qpn": count(&p.QPN, 2, roce.Mask24), "psn": count(&p.PSN, 0, roce.Mask24),
			"peer": address(&p.Peer), "peer-qpn": count(&p.PeerQPN, 2, roce.Mask24),
			"addr": count(&p.Address, 0, math.MaxUint64), "rkey": count(&p.RKey, 0, math.MaxUint32),
			"port": count(&p.Port, 1, math.MaxUint16), "service": named(&p.Service, serviceNames),
		}.set(text, "qpn", "peer", "addr", "rkey")
		if err == nil && p.PeerQPN == 0 && p.Service != rocegen.ServiceUC {
			err = needFields(nil, "peer-qpn")
		}
		o.Fixed = append(o.Fixed, p)
		return err
	}
	group(cmd, "Peer", func(f *pflag.FlagSet) {
		f.Var(&flagValue{kind: "QP", adds: true, set: addFixed}, "fixed",
			"take frames with no handshake on the queue pair qpn=…,psn=…,peer=ADDRESS,peer-qpn=…,addr=…,rkey=…; "+
				"repeat it for more. port= names its store (default 1337), and service=uc makes it UC")
		f.Var(named(&o.Peer, []string{string(rocegen.PeerDTA), string(rocegen.PeerPerftest)}), "peer",
			"perftest also serves ib_write_bw as a client, with or without -R, and opens TCP port 18515")
		f.Var(optional(&o.CNPDSCP, func(dscp *uint8) *flagValue { return count(dscp, 0, 63) }), "cnp-dscp",
			"code point of CNPs, such as 48 (default: that of their connection)")
	})
	ignoreEnvironment(cmd, "peer")
}
