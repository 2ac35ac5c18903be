package main

import (
	"cmp"
	"regexp"
	"strings"
)

// flagOf maps the options that the library's messages name to the flags that set them.
var flagOf = map[string]string{
	"Link.MAC":                        "--src-mac",
	"Link.VLAN":                       "--vlan",
	"Link.PCP":                        "--pcp",
	"Link.Inject":                     "--inject",
	"Options.Window":                  "--window",
	"Options.Congestion":              "--cc",
	"Load.Input":                      "--input",
	"Load.Mix":                        "--mix",
	"Load.Traffic":                    "--traffic",
	"Load.Speed":                      "--speed",
	"Load.KeyColumns":                 "--key-columns",
	"Load.ValueColumn":                "--value-column",
	"Load.TimeColumn":                 "--time-column",
	"Load.AllPrimitives":              "--all-primitives",
	"Load.Loop":                       "--loop",
	"Load.Keys":                       "--keys",
	"Load.Keyspace":                   "--keyspace",
	"Load.Interleave":                 "--interleave",
	"Options.CacheRows":               "--cache",
	"Options.PathTimeout":             "--path-timeout",
	"Load.Count":                      "--count",
	"Load.Duration":                   "--duration",
	"Load.Pattern":                    "--pattern",
	"Load.Burst":                      "--burst",
	"Load.RateUnit":                   "--rate",
	"StoreOptions.Image":              "--image",
	"StoreOptions.Hash":               "--hash",
	"StoreOptions.Head":               "--head",
	"StoreOptions.List":               "--list",
	"StoreOptions.Redundancy":         "--redundancy",
	"CollectorOptions.MaxConnections": "--max-connections",
	"CollectorOptions.MaxRate":        "--max-rate",
	"CollectorOptions.ReceiveRate":    "--receive-rate",
	"CollectorOptions.FirstPSN":       "--first-psn",
	"Link.Interface":                  "--iface",
	"Link.Backend":                    "--backend",
	"Link.Queues":                     "--queue",
	"Link.AllQueues":                  "--queue",
	"Link.BusyPoll":                   "--busy-poll",
	"Link.CPUs":                       "--cpus",
	"Link.ZeroCopy":                   "--zerocopy",
	"Link.Address":                    "--src-ip",
	"Link.NextHopMAC":                 "--dst-mac",
	"Link.DSCP":                       "--dscp",
	"Link.ECN":                        "--ecn",
	"Link.MTU":                        "--mtu",
	"Link.Timeout":                    "--timeout",
	"Link.Record":                     "--pcap",
	"Options.Primitive":               "--primitive",
	"Options.Operation":               "--op",
	"Options.Port":                    "--port",
	"Options.Size":                    "--size",
	"Options.EntrySize":               "--entry-size",
	"CollectorOptions.EntrySize":      "--entry-size",
	"StoreOptions.EntrySize":          "--entry-size",
	"Options.Hash":                    "--hash",
	"Options.Redundancy":              "--redundancy",
	"Options.Lists":                   "--lists",
	"Options.Batch":                   "--batch",
	"Options.Transport":               "--transport",
	"Options.QueuePairs":              "--qps",
	"Options.Settle":                  "--settle",
	"Options.Outstanding":             "--outstanding",
	"Options.Wait":                    "--wait",
	"Options.RegionLength":            "--region-len",
	"Options.LocalQPN":                "--local-qpn",
	"Options.Peer":                    "--peer",
	"Options.Remote":                  "--remote",
	"Options.Resume":                  "--resume",
	"Options.Profile":                 "--profile",
	"Options.Verify":                  "--verify",
	"Search.For":                      "--search",
	"Search.Trial":                    "--trial",
	"Search.Repeat":                   "--repeat",
	"Search.Loss":                     "--loss",
	"Search.Sweep":                    "--sweep",
	"Gate.MinRate":                    "--min-rate",
	"Gate.MaxRegression":              "--max-regression",
	"Load.Rate":                       "--rate",
	"CollectorOptions.Slots":          "--slots",
	"CollectorOptions.Hash":           "--hash",
	"CollectorOptions.Size":           "--size",
	"CollectorOptions.Lists":          "--lists",
	"CollectorOptions.Dir":            "--store",
	"StoreOptions.Size":               "--size",
	"StoreOptions.Dir":                "--store",
}

var optionName = regexp.MustCompile(`\b(Link|Load|Search|Gate|\w*Options)\.[A-Z]\w*`)

// inFlagTerms puts a message of the library on one line, with flags for its options.
func inFlagTerms(message string) string {
	message = optionName.ReplaceAllStringFunc(message, func(option string) string {
		return cmp.Or(flagOf[option], option)
	})
	return strings.ReplaceAll(message, "\n", "; ")
}
