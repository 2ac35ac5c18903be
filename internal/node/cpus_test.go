package node

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestWorkersGoNearTheNICAndApartFromTheOtherEnd(t *testing.T) {
	allowed := []int{0, 1, 2, 3, 4, 5}
	near := []int{4, 5, 6}
	for _, c := range []struct {
		workers placement
		want    string
	}{
		{placement{Queues: []int{0, 1}}, "[[4] [5]]"},
		{placement{Queues: []int{1}}, "[[5]]"},
		{placement{Queues: []int{0}, Collector: true}, "[[5]]"},
		{placement{Queues: []int{0, 1, 2}}, "[[4] [5] [0]]"},
		{placement{Queues: []int{0, 1}, CPUs: []int{3, 1}}, "[[3] [1]]"},
		{placement{Queues: []int{0, 1}, CPUs: []int{3}}, "2 queues share 1 CPUs"},
		{placement{Queues: []int{0}, CPUs: []int{6}}, "names CPU 6"},
	} {
		var notice string
		c.workers.Notice = func(text string) { notice = text }
		placed, err := c.workers.place(allowed, near, nil)
		if got := fmt.Sprint(placed, err, notice); !strings.Contains(got, c.want) {
			t.Errorf("%+v gave %s", c.workers, got)
		}
	}
}

func TestWorkersKeepOffTheirInterrupts(t *testing.T) {
	interrupts := map[int]int{0: 0, 1: 1, 2: 2, 3: 3}
	for want, w := range map[string]placement{
		"[[1]]":             {Queues: []int{0}},
		"[[2] [3]]":         {Queues: []int{0, 1}},
		"[[2]]":             {Queues: []int{3}, Collector: true},
		"[[3] [0] [1]]":     {Queues: []int{0, 1, 2}},
		"[[1] [0] [3] [2]]": {Queues: []int{0, 1, 2, 3}},
		"[[0]]":             {Queues: []int{0}, CPUs: []int{0}},
	} {
		if placed, err := w.place([]int{0, 1, 2, 3}, nil, interrupts); fmt.Sprint(placed) != want {
			t.Errorf("%+v gave %v, %v", w, placed, err)
		}
	}
}

func TestOneProcessorIsLeftOver(t *testing.T) {
	t.Setenv("GOMAXPROCS", "")
	before := runtime.GOMAXPROCS(0)
	defer runtime.GOMAXPROCS(before)
	defer reserveProcs(before)()
	reserveProcs(2)()
	reserveProcs(2)()
	if now := runtime.GOMAXPROCS(0); now != before+3 {
		t.Errorf("%d processors for %d workers", now, before+2)
	}
}

func TestAPinnedThreadDoesNotNarrowTheAllowedCPUs(t *testing.T) {
	before := AllowedCPUs()
	var all, one unix.CPUSet
	one.Set(before[0])
	if err := errors.Join(unix.SchedGetaffinity(os.Getpid(), &all),
		unix.SchedSetaffinity(os.Getpid(), &one)); err != nil {
		t.Fatal(err)
	}
	after := AllowedCPUs()
	if err := unix.SchedSetaffinity(os.Getpid(), &all); err != nil || !slices.Equal(after, before) {
		t.Errorf("%v became %v, %v", before, after, err)
	}
}
