package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocegen/rocegen/internal/bench/workload"
	"github.com/rocegen/rocegen/internal/folder"
	"github.com/rocegen/rocegen/internal/ingest"
	"github.com/rocegen/rocegen/internal/ingest/report"
	"github.com/rocegen/rocegen/internal/launcher"
	"github.com/rocegen/rocegen/internal/usage"
)

// resultFiles are the files that a benchmark's result goes to.
type resultFiles struct{ json, csv, html string }

func (r *resultFiles) register(cmd *cobra.Command) {
	group(cmd, "Output", func(f *pflag.FlagSet) {
		f.StringVarP(&r.json, "output", "o", "", "write the result as JSON to `FILE`")
		f.StringVar(&r.csv, "csv", "", "write a row for each trial to `FILE`")
		f.StringVar(&r.html, "report", "", "write an HTML report that needs no network to `FILE`")
	})
}

// check gives a shard its own names, and refuses paths that cannot be written.
func (r *resultFiles) check(shard workload.Shard) error {
	taken := map[string]bool{}
	for _, path := range []*string{&r.json, &r.csv, &r.html} {
		if *path == "" {
			continue
		}
		*path = launcher.Path(shard, *path)
		if target, err := filepath.EvalSymlinks(*path); err == nil {
			*path = target // so that the link stays one
		}
		absolute, err := filepath.Abs(*path)
		if err == nil {
			err = checkWritable(*path)
		}
		if err == nil && taken[absolute] {
			err = errors.New("two outputs have that name")
		}
		if err != nil {
			return usage.Errorf("cannot write %s: %w; give another path", *path, err)
		}
		taken[absolute] = true
	}
	return nil
}

// checkWritable tries what folder.WriteFile will do, and changes nothing.
func checkWritable(path string) error {
	if info, err := os.Stat(path); path == "-" || err == nil && !info.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return errors.Unwrap(err) // without the temporary name
	}
	return errors.Join(file.Close(), os.Remove(file.Name()))
}

func marshalLine[T any](value *T) ([]byte, error) {
	text, err := json.Marshal(value)
	return append(text, '\n'), err
}

func writeResult[T any](path string, result *T, render func(*T) ([]byte, error)) error {
	if path == "" {
		return nil
	}
	data, err := render(result)
	if err == nil {
		err = folder.WriteFile(path, data)
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}

// write writes every file that it can.
func (r *resultFiles) write(result *ingest.Result) error {
	return errors.Join(writeResult(r.json, result, marshalLine), writeResult(r.csv, result, report.CSV), writeResult(r.html, result, report.HTML))
}
