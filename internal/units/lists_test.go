package units

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestSteps(t *testing.T) {
	for text, want := range map[string]string{
		"10k:1s, 1Gbps:2,0:500ms":            "[{10000 1s} {1000000000bps 2s} {0 500ms}]",
		"0pps:1m,50%:1.5s":                   "[{0 1m0s} {50% 1.5s}]",
		"10k":                                `step 1, "10k": expected RATE:TIME`,
		"10k:1s,":                            `step 2, "": expected RATE:TIME`,
		"10k:1s,-5:1s":                       `step 2, "-5:1s": expected reports a second`,
		"1s:10k":                             `step 1, "1s:10k": expected reports a second`,
		"10k:0s":                             `step 1, "10k:0s": expected a time from 1ms`,
		"10k:NaN":                            `step 1, "10k:NaN": expected a time`,
		strings.Repeat("1:1,", 1000) + "1:1": "there can be at most 1000 steps",
	} {
		steps, err := AppendSteps(nil, text)
		got := fmt.Sprint(steps)
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%.30s gives %s, want %s", text, got, want)
		}
	}
}

func TestAddresses(t *testing.T) {
	for text, want := range map[string]string{
		"192.0.2.255-192.0.3.0, 192.0.2.7": "[192.0.2.255 192.0.3.0 192.0.2.7]",
		"2001:db8::f-2001:db8::10":         "[2001:db8::f 2001:db8::10]",
		"fe80::1%br-lan":                   "[fe80::1]",
		"::ffff:192.0.2.1":                 "[192.0.2.1]",
		"192.0.2.9-192.0.2.1":              "the range runs backwards",
		"192.0.2.1-9":                      "expected an IPv4 or IPv6 address, or a range",
		"192.0.2.0/24":                     "expected an IPv4 or IPv6 address, or a range",
		"192.0.2.1,2001:db8::1":            `item 2, "2001:db8::1": the addresses are of different families`,
		"192.0.2.1-192.0.2.5,192.0.2.3":    `item 2, "192.0.2.3": 192.0.2.3 is named twice`,
		"2001:db8::-2001:db9::":            "there can be at most 1024 addresses",
		"223.255.255.255-224.0.0.0":        "multicast and unspecified",
	} {
		all, err := AppendAddresses(nil, text)
		got := fmt.Sprint(all)
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%s gives %s, want %s", text, got, want)
		}
	}
}

func FuzzSteps(f *testing.F) {
	f.Add("10k:1s,1Gbps:2,0:500ms")
	f.Fuzz(func(t *testing.T, text string) {
		steps, err := AppendSteps(nil, text)
		var length time.Duration
		for _, step := range steps {
			length += step.Duration
		}
		if err == nil && (length <= 0 || len(steps) > MaxSteps) {
			t.Errorf("%d steps take %v", len(steps), length)
		}
	})
}

func FuzzAddresses(f *testing.F) {
	f.Add("192.0.2.16-192.0.2.115,192.0.2.7")
	f.Add("2001:db8::1-2001:db8::400")
	f.Fuzz(func(t *testing.T, text string) {
		all, err := AppendAddresses(nil, text)
		distinct := map[netip.Addr]bool{}
		for _, addr := range all {
			if addr.IsValid() && addr.Is4() == all[0].Is4() {
				distinct[addr] = true
			}
		}
		if err == nil && (len(all) == 0 || len(all) > MaxAddresses || len(distinct) != len(all)) {
			t.Errorf("%q gives %v", text, all)
		}
	})
}

func TestParseList(t *testing.T) {
	if list, err := ParseList("0, 4-6,1023"); err != nil || !slices.Equal(list, []int{0, 4, 5, 6, 1023}) {
		t.Errorf("%v, %v", list, err)
	}
	for _, bad := range []string{"", "-1", "3-1", "1024", "1,", "a", "0-1023,0"} {
		if list, err := ParseList(bad); err == nil {
			t.Errorf("%q gave %v", bad, list)
		}
	}
}

func FuzzParseList(f *testing.F) {
	f.Add("0,4-7")
	f.Fuzz(func(t *testing.T, text string) {
		list, err := ParseList(text)
		if err == nil && (len(list) > MostListed || slices.Min(list) < 0 || slices.Max(list) >= MostListed) {
			t.Errorf("%q gave %v", text, list)
		}
	})
}
