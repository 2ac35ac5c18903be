package input

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/usage"
)

func TestOnlyWhatWasCheckedIsUsed(t *testing.T) {
	const rows = 100_000
	checked := strings.Repeat("7,1111\n", rows)
	for name, c := range map[string]struct {
		then   string
		before bool // the second reading
	}{
		"the same":         {then: checked},
		"cut inside a row": {then: checked[:len(checked)/2-3]},
		"cut at a block":   {then: checked[:7*blockLen]},
		"of equal length":  {then: strings.Repeat("7,2222\n", rows)},
		"longer":           {then: checked + "7,2222\n"},
		"emptied":          {before: true},
	} {
		for _, loop := range []bool{false, true} {
			path := filepath.Join(t.TempDir(), "rows.csv")
			write := func(text string) {
				if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			write(checked)
			reports, err := Open(t.Context(), path, Options{Spec: keyWrites, Loop: loop, Notice: func(string) {}})
			if err != nil {
				t.Fatal(err)
			}
			if c.before {
				write(c.then)
			}
			meet := func(dta.Primitive) (int, error) {
				write(c.then)
				return 4, nil
			}
			used := 0
			if loop {
				_, err = reports.Hold(t.Context(), meet)
			} else {
				err = reports.Each(t.Context(), Batches{Meet: meet, Batch: func(_ dta.Primitive, b *dta.Reports) error {
					used += bytes.Count(b.Data, []byte{0, 0, 0x04, 0x57})
					if !bytes.Equal(b.Data, bytes.Repeat([]byte{0, 0, 0x04, 0x57}, b.Len())) {
						t.Errorf("%s: a value was used that had not been checked", name)
					}
					return nil
				}})
			}
			if c.then == checked && (err != nil || !loop && used != rows) {
				t.Errorf("%s: %d rows, %v", name, used, err)
			}
			if c.then != checked &&
				(err == nil || errors.Is(err, usage.Err) || !strings.Contains(err.Error(), "changed after")) {
				t.Errorf("%s, loop %v: %d rows, %v", name, loop, used, err)
			}
		}
	}
}
