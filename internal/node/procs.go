package node

import (
	"os"
	"runtime"
	"sync"
)

var busy struct {
	sync.Mutex
	goroutines int
}

// reserveProcs notes n goroutines that may never yield, until release is called. It raises
// GOMAXPROCS to one more than all of those, so that timers, signals and the other
// goroutines do not wait for one of them to be preempted. It never lowers it, and leaves
// a value from the environment alone.
func reserveProcs(n int) (release func()) {
	busy.Lock()
	defer busy.Unlock()
	busy.goroutines += n
	if os.Getenv("GOMAXPROCS") == "" && runtime.GOMAXPROCS(0) <= busy.goroutines {
		runtime.GOMAXPROCS(busy.goroutines + 1)
	}
	return sync.OnceFunc(func() {
		busy.Lock()
		defer busy.Unlock()
		busy.goroutines -= n
	})
}
