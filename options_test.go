package rocegen_test

import (
	"errors"
	"math"
	"net"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/roce"
)

func requireError(t *testing.T, err, want error, texts ...string) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got %v, want %v %q", err, want, texts)
		return
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("%q lacks %q", err, text)
		}
	}
}

func pointer[T any](value T) *T { return &value }

// wrongValues has values out of range for each option.
var wrongValues = map[string][]any{
	"Link.Backend":    {"other", "null"},
	"Link.Queues":     {[]int{-1}, []int{1 << 20}},
	"Link.VLAN":       {4095},
	"Link.MTU":        {-1, 1000, 8192, 1<<16 + 1024},
	"Link.Timeout":    {-1, math.MaxInt64},
	"Link.Inject":     {"drop=200%", "other"},
	"Link.ZeroCopy":   {"other"},
	"Link.CPUs":       {[]int{-1}, []int{1 << 20}},
	"Link.MAC":        {net.HardwareAddr{1}},
	"Link.NextHopMAC": {net.HardwareAddr{}},
	"Link.PCP":        {8},
	"Link.DSCP":       {64},
	"Link.ECN":        {pointer[uint8](4)},

	"Options.Primitive":    {"other"},
	"Options.Size":         {-1, 5, 12, math.MaxInt},
	"Options.Hash":         {"other", "dta"},
	"Options.Redundancy":   {-1, 9},
	"Options.Lists":        {-1, 1 << 20},
	"Options.Batch":        {-1, 3, 32},
	"Options.Transport":    {"other"},
	"Options.QueuePairs":   {-1, 1025},
	"Options.Settle":       {math.MaxInt64},
	"Options.Operation":    {"other", "read"},
	"Options.Window":       {-1, math.MaxInt},
	"Options.Outstanding":  {-1, 256},
	"Options.Congestion":   {"other"},
	"Options.Peer":         {"other"},
	"Options.Remote":       {[]rocegen.Remote{{}}, []rocegen.Remote{{QPN: 2, Address: math.MaxUint64, Length: 2}}},
	"Options.Wait":         {-1, math.MaxInt64},
	"Options.RegionLength": {uint64(math.MaxUint64)},
	"Options.LocalQPN":     {1, roce.Mask24},

	"Load.Keys":     {"other"},
	"Load.Keyspace": {1<<32 + 1},
	"Load.Count":    {uint64(math.MaxUint64)},
	"Load.Duration": {-1, math.MaxInt64},
	"Load.Rate":     {-1, math.NaN(), math.Inf(1)},
	"Load.RateUnit": {"other"},
	"Load.Pattern":  {"other", "poisson"},
	"Load.Burst":    {-1, math.MaxInt},

	"CollectorOptions.Slots":          {1000, 1 << 62},
	"CollectorOptions.Lists":          {-1, 1 << 20},
	"CollectorOptions.Size":           {-1, 5},
	"CollectorOptions.Hash":           {"other"},
	"CollectorOptions.MaxConnections": {-1, math.MaxInt},
	"CollectorOptions.MaxRate":        {-1, math.NaN()},
	"CollectorOptions.ReceiveRate":    {math.NaN(), math.Inf(-1)},
	"CollectorOptions.FirstPSN":       {pointer[roce.PSN](1 << 24)},

	"StoreOptions.Dir":        {"also"},
	"StoreOptions.Primitive":  {"other", "write"},
	"StoreOptions.List":       {-1, 1 << 20},
	"StoreOptions.Redundancy": {-1, 9},
	"StoreOptions.Hash":       {"other"},
	"StoreOptions.Size":       {-1, 5},
}

func TestAWrongOptionIsNamed(t *testing.T) {
	_, link := serve(t, "")
	image := file(t, make([]byte, 1024))
	for name, values := range wrongValues {
		for _, value := range values {
			o := rocegen.Options{Link: link}
			load := rocegen.Load{Count: 1, Duration: time.Second}
			collector := rocegen.CollectorOptions{Link: link}
			store := rocegen.StoreOptions{Image: image}
			kind, fieldName, _ := strings.Cut(name, ".")
			options := map[string]any{
				"Link": &o.Link, "Options": &o, "Load": &load, "CollectorOptions": &collector, "StoreOptions": &store,
			}[kind]
			field := reflect.ValueOf(options).Elem().FieldByName(fieldName)
			field.Set(reflect.ValueOf(value).Convert(field.Type()))

			var err error
			switch kind {
			case "CollectorOptions":
				_, err = rocegen.StartCollector(t.Context(), collector)
			case "StoreOptions":
				_, err = rocegen.OpenStore(store)
			default:
				_, err = rocegen.Send(t.Context(), collectorAt, o, load)
			}
			requireError(t, err, rocegen.ErrInvalid, name)
		}
	}
}
