package main

import (
	"encoding/json"
	"errors"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocegen/rocegen/internal/files"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/scenario"
)

// This file puts the settings of a run into its result, and takes them out again.

// startOfResult matches JSON with the member that results have, and files of flags do not. Lines of
// --interval may come before it.
var startOfResult = regexp.MustCompile(`(?s)^\s*\{.*?"command"\s*:\s*"(send|bench)"`)

// configOfResult returns the config of the first result in a stream.
func configOfResult(r io.Reader) ([]byte, error) {
	const longest = 256 << 20
	for decoder := json.NewDecoder(io.LimitReader(r, longest)); ; {
		var result struct {
			Command string
			Config  json.RawMessage
		}
		switch err := decoder.Decode(&result); {
		case err != nil:
			return nil, errors.New("it is not a whole result: " + files.ExplainJSON(err, nil).Error())
		case result.Config != nil:
			return result.Config, nil
		case result.Command != "":
			return nil, errors.New("this result has no config, as an earlier release or the Go API made it")
		}
	}
}

// takenFromResults reports whether a flag may be set by a result, which anyone may have made.
func takenFromResults(f *pflag.Flag) bool {
	own, ok := f.Value.(*flagValue)
	return ok && (own.row != nil && own.row.Portable() || f.Name == slotsFlag)
}

// checkWithheld refuses to repeat a run with another workload for lack of a file or a command, which
// a result cannot give, and tells what else it does not give.
func (f *configFile) checkWithheld(cmd *cobra.Command) error {
	for _, e := range f.entriesFor(cmd) {
		flag := cmd.Flags().Lookup(e.key)
		if !f.result || flag.Changed || e.key == option.Host.Flag {
			continue
		}
		const rule = "a result gives no command, path or address"
		own, ok := flag.Value.(*flagValue)
		if ok && own.row != nil && (own.row.Group == option.GroupWorkload || own.row.Group == option.GroupSearch) {
			return f.errorf(e.line, "the run had --%s, and %s; give yours on the command line", e.key, rule)
		}
		stderr.notice(f.errorf(e.line, "--%s is left out, as %s", e.key, rule).Error())
	}
	return nil
}

// resolved is the settings of a run, with the texts of each flag.
type resolved map[string][]string

// resolve returns the options that were given, and where they bear on the run, the defaults and what its
// workloads have in common.
func (s *settings) resolve(workloads ...scenario.Workload) resolved {
	all := resolved{}
	for _, w := range workloads[:min(1, len(workloads))] {
		for _, setting := range w.Settings() {
			differs := func(other scenario.Workload) bool { return !slices.Contains(other.Settings(), setting) }
			if !slices.ContainsFunc(workloads, differs) {
				all[setting.Name] = []string{setting.Value}
			}
		}
	}
	sweep, _ := option.ParseSweep(s.Search.Sweep) // its flag has read it
	kept := resolved{}
	for _, f := range settable(s.command) {
		own, ok := f.Value.(*flagValue)
		if !ok || own.row == nil || slices.Contains([]*option.Row{option.Record, option.Trace}, own.row) {
			continue
		}
		swept := slices.ContainsFunc(sweep, func(d option.Dimension) bool { return d.Row == own.row })
		settled := own.row.Portable() && s.Load.Input == "" && s.Load.Mix == nil
		switch {
		case f.Changed:
			kept[f.Name] = own.texts
		case swept || own.warning() != "":
		case all[f.Name] != nil && settled && own.row != option.Reports:
			kept[f.Name] = all[f.Name]
		case own.row.Default != "":
			kept[f.Name] = []string{own.row.Default}
		}
	}
	return kept
}

// configOfSend returns the config of a result of send. What the collector has settled, and how far a run
// has come, are for expect alone: another run should find them out for itself.
func (s *settings) configOfSend(summary *scenario.Summary) json.RawMessage {
	if summary.Workload == nil {
		return s.resolve().object(nil)
	}
	number := func(n uint64) []string { return []string{strconv.FormatUint(n, 10)} }
	forExpect := resolved{option.QueuePairs.Flag: number(uint64(max(1, summary.QueuePairs)))}
	if s.Load.Mix != nil || summary.Workload.Lists > 0 {
		delete(forExpect, option.QueuePairs.Flag) // they are not those of one store
	}
	if summary.Reports > 0 && s.Options.Shard.Count <= 1 {
		forExpect[option.Reports.Flag] = number(summary.Reports)
	}
	if store := summary.Store; store != nil {
		if store.Hash != "" {
			forExpect[option.Hash.Flag] = []string{string(store.Hash)}
		}
		if store.Slots > 0 {
			forExpect[slotsFlag] = number(store.Slots)
		}
	}
	return s.resolve(*summary.Workload).object(forExpect)
}

// plainJSON matches the texts that every reader of JSON keeps as they are without quotes.
var plainJSON = regexp.MustCompile(`^(true|false|0|[1-9]\d{0,14})$`)

func marshalled[T any](value T) json.RawMessage {
	text, _ := json.Marshal(value) // texts, and lists and maps of them, cannot fail
	return text
}

func (r resolved) members() map[string]json.RawMessage {
	members := map[string]json.RawMessage{}
	for name, texts := range r {
		switch {
		case len(texts) != 1:
			members[name] = marshalled(append([]string{}, texts...))
		case plainJSON.MatchString(texts[0]):
			members[name] = json.RawMessage(texts[0])
		default:
			members[name] = marshalled(texts[0])
		}
	}
	return members
}

// object returns the settings as a file has them.
func (r resolved) object(forExpect resolved) json.RawMessage {
	members := map[string]json.RawMessage{versionKey: marshalled(configVersion)}
	maps.Copy(members, r.members())
	if len(forExpect) > 0 {
		members[commandsKey] = marshalled(map[string]map[string]json.RawMessage{"expect": forExpect.members()})
	}
	return marshalled(members)
}
