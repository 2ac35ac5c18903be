package input

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/usage"
)

func TestALongFileIsKeptInATemporaryFileAsItWasChecked(t *testing.T) {
	const size, rows = 60, mostChunks*chunkLen/64 + 50_000
	var text []byte
	for i := range rows {
		text = fmt.Appendf(text, "%d,%d\n", i, 3*i)
	}
	options, temporary := Options{Spec: Spec{Sizes: dta.Sizes{Size: size}}}, t.TempDir()
	t.Setenv("TMPDIR", temporary)
	r := opened(t, text, options)
	defer r.Close()
	if names, _ := os.ReadDir(temporary); len(names) > 0 || r.spool.fileLen == 0 {
		t.Errorf("the temporary file has %d bytes and the names %v", r.spool.fileLen, names)
	}

	t.Setenv("TMPDIR", filepath.Join(temporary, "absent"))
	if _, err := Open(t.Context(), r.file.path, options); !strings.Contains(fmt.Sprint(err), "absent: no such file") {
		t.Error(err)
	}
	options.Count = rows / 2
	if _, err := Open(t.Context(), r.file.path, options); err != nil {
		t.Errorf("what fits the memory needs no temporary file: %v", err)
	}

	if err := os.WriteFile(r.file.path, []byte("damaged"), 0o600); err != nil {
		t.Fatal(err)
	}
	for range 2 {
		next := uint32(0)
		err := r.Each(t.Context(), Batches{Batch: func(_ dta.Primitive, b *dta.Reports) error {
			for i, key := range b.Keys {
				if value := binary.BigEndian.Uint32(b.Data[(i+1)*size-4:]); key != next || value != 3*next {
					return fmt.Errorf("report %d is %d,%d", next, key, value)
				}
				next++
			}
			return nil
		}})
		if err != nil || next != rows {
			t.Errorf("%d reports, %v", next, err)
		}
	}
}

func TestKeptValuesTakeTheLengthOfTheStore(t *testing.T) {
	for width, want := range map[int]string{
		12: "000000000000000000000007 000000000000000100000000 <nil>",
		4:  "line 2, column 2: the value 0x100000000 does not fit in 32 bits",
	} {
		var got string
		err := opened(t, []byte("1,7\n2,0x100000000\n"), Options{}).Each(t.Context(), Batches{
			Meet: func(dta.Primitive) (int, error) { return width, nil },
			Batch: func(_ dta.Primitive, b *dta.Reports) error {
				got += fmt.Sprintf("%x ", b.Data)
				return nil
			},
		})
		if !strings.Contains(fmt.Sprint(got, err), want) || err != nil && (got != "" || !errors.Is(err, usage.Err)) {
			t.Errorf("%d bytes: %s%v", width, got, err)
		}
	}
}

func TestKeysAreKeptWithTheirFlows(t *testing.T) {
	text := "7\n"
	for flow := range flowVectors {
		text += flow + "\n"
	}
	var previewed, got []Key
	path := filepath.Join(t.TempDir(), "keys")
	err := os.WriteFile(path, []byte(text), 0o600)
	if err == nil {
		_, err = (&File{Regular: true, path: path}).ReadKeys(t.Context(), keys, Visitor{
			Preview: func(key *Key) { previewed = append(previewed, *key) },
			Key: func(key *Key) error {
				got = append(got, *key)
				return nil
			},
		})
	}
	if err != nil || len(got) != 1+len(flowVectors) || !slices.Equal(got, previewed) {
		t.Errorf("%v, want %v: %v", got, previewed, err)
	}
}
