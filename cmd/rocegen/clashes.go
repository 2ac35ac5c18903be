package main

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/pflag"

	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
)

// checkClashes refuses to write a file that another flag names too.
func checkClashes(flags *pflag.FlagSet, configs []string) error {
	const inputs = 4
	names := []string{"input", "traffic", "profile", "compare", "pcap", "trace", "output", "csv", "report", "junit"}
	path := func(name string) string {
		if f := flags.Lookup(name); f != nil && (f.Value.Type() == "string" || f.Value.Type() == option.KindFile) {
			return f.Value.String()
		}
		return ""
	}
	for i := inputs; i < len(names); i++ {
		if slices.ContainsFunc(configs, func(config string) bool { return sameFile(path(names[i]), config) }) {
			return usage.Errorf("--config and --%s both name %s; give each a file of its own", names[i], path(names[i]))
		}
		for j, other := range names[:i] {
			// For an input, - is another stream than for an output.
			if written := path(names[i]); (written != "-" || j >= inputs) && sameFile(written, path(other)) {
				return usage.Errorf("--%s and --%s both name %s; give each a file of its own", other, names[i], written)
			}
		}
	}
	return nil
}

func sameFile(a, b string) bool {
	if a == "" || b == "" {
		return false
	}
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	if errA == nil && errB == nil {
		return os.SameFile(first, second) && first.Mode()&os.ModeDevice == 0
	}
	a, errA = filepath.Abs(a)
	b, errB = filepath.Abs(b)
	return errA == nil && errB == nil && a == b
}
