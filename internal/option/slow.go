package option

import (
	"time"

	"github.com/rocegen/rocegen/internal/rc"
)

// For peers that are far slower than a NIC.
var (
	AckTimeout = define(Row{
		Flag: "ack-timeout", Field: "Options.AckTimeout", Group: GroupTransport, Commands: inLayout | InCheck,
		Value: func(s *Settings) Value { return Duration(&s.Options.AckTimeout, time.Microsecond) },
		Help:  "wait at least this long for an ACK before resending", Auto: "from the round trip",
		Ignored: []Condition{onNull, whenBlind, onUC},
	})
	AckEvery = define(Row{
		Flag: "ack-every", Field: "Options.AckEvery", Group: GroupTransport, Commands: inLayout,
		Value: func(s *Settings) Value { return Count(&s.Options.AckEvery, 1, rc.MaxWindow) },
		Help:  "ask for an ACK after at most this many frames", Auto: "a quarter of the window",
		Ignored: []Condition{onNull, whenBlind, onUC},
	})
	RNRTimer = define(Row{
		Flag: "rnr-timer", Field: "CollectorOptions.RNRTimer", Group: GroupCollector, Commands: InCollect,
		Value: func(s *Settings) Value { return Duration(&s.Collector.RNRTimer, time.Microsecond) },
		Help:  "the wait that RNR NAKs ask for, rounded up to a value from 10us to 655ms", Auto: "1.28ms",
	})
)
