package host

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestWorkersGoNearTheNICAndApartFromTheOtherEnd(t *testing.T) {
	allowed := []int{0, 1, 2, 3, 4, 5}
	near := []int{4, 5, 6}
	for _, c := range []struct {
		workers Workers
		want    string
	}{
		{Workers{Queues: []int{0, 1}}, "[[4] [5]]"},
		{Workers{Queues: []int{1}}, "[[5]]"},
		{Workers{Queues: []int{0}, Collector: true}, "[[5]]"},
		{Workers{Queues: []int{0, 1, 2}}, "[[4] [5] [0]]"},
		{Workers{Queues: []int{0, 1}, CPUs: []int{3, 1}}, "[[3] [1]]"},
		{Workers{Queues: []int{0, 1}, CPUs: []int{3}}, "2 queues share 1 CPUs"},
		{Workers{Queues: []int{0}, CPUs: []int{6}}, "names CPU 6"},
	} {
		var notice string
		c.workers.Notice = func(text string) { notice = text }
		placed, err := c.workers.place(allowed, near, nil)
		if got := fmt.Sprint(placed, err, notice); !strings.Contains(got, c.want) {
			t.Errorf("%+v gave %s", c.workers, got)
		}
	}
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
		if err == nil && (len(list) > mostListed || slices.Min(list) < 0 || slices.Max(list) >= mostListed) {
			t.Errorf("%q gave %v", text, list)
		}
	})
}
