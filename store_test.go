package rocegen_test

import (
	"context"
	"slices"
	"testing"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/e2e/model"
)

func openStore(t *testing.T, o rocegen.StoreOptions) *rocegen.Store {
	t.Helper()
	store, err := rocegen.OpenStore(o)
	labtest.Check(t, err)
	t.Cleanup(func() { labtest.Check(t, store.Close()) })
	return store
}

func TestQueryOfAFolderAndOfAnImage(t *testing.T) {
	dir := t.TempDir()
	_, link := serve(t, dir)
	send(t, rocegen.Options{Link: link}, rocegen.Load{Count: 10})
	for _, o := range []rocegen.StoreOptions{{Dir: dir}, {Image: file(t, model.KeyWrite("dta", 256, 4, 2, 10))}} {
		store := openStore(t, o)
		a, err := store.Query(7, 10, 9)
		labtest.Check(t, err)
		if len(a) != 3 || a[0].Value != 7 || a[1].Found || a[1].Key != 10 || string(a[2].Data) != "\x00\x00\x00\x09" {
			t.Errorf("%+v: %+v", o, a)
		}
		requireError(t, store.Entries(t.Context(), false, nil), rocegen.ErrInvalid, "Query")
		labtest.Check(t, store.Close())
		_, err = store.Query(7)
		requireError(t, err, rocegen.ErrInvalid, "closed")
	}
}

func appendValues(values []uint64, entries []rocegen.Answer) []uint64 {
	for _, entry := range entries {
		values = append(values, entry.Value)
	}
	return values
}

func TestEntriesOfAnImageBeginAtItsHead(t *testing.T) {
	o := rocegen.StoreOptions{Image: file(t, model.Append(16, 1, 0, 18)), Primitive: rocegen.Append, Head: 2}
	var values []uint64
	labtest.Check(t, openStore(t, o).Entries(t.Context(), false, func(entries []rocegen.Answer) error {
		values = appendValues(values, entries)
		return nil
	}))
	if len(values) != 16 || values[0] != 3 || !slices.IsSorted(values) {
		t.Error(values)
	}
	requireError(t, openStore(t, o).Entries(t.Context(), true, nil), rocegen.ErrInvalid, "follow")
	o.Head = 16
	requireError(t, openStore(t, o).Entries(t.Context(), false, nil), rocegen.ErrInvalid, "StoreOptions.Head")
}

func TestEntriesFollowAList(t *testing.T) {
	dir := t.TempDir()
	_, link := serve(t, dir)
	appendTwo := func() { send(t, rocegen.Options{Link: link, Primitive: rocegen.Append}, rocegen.Load{Count: 2}) }
	appendTwo()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var values []uint64
	store := openStore(t, rocegen.StoreOptions{Dir: dir, Primitive: rocegen.Append})
	err := store.Entries(ctx, true, func(entries []rocegen.Answer) error {
		values = appendValues(values, entries)
		if len(values) < 4 {
			appendTwo()
		} else {
			cancel()
		}
		return nil
	})
	requireError(t, err, context.Canceled)
	if !slices.Equal(values, []uint64{1, 2, 1, 2}) {
		t.Error(values)
	}
}
