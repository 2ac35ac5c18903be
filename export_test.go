package rocegen

import (
	"context"

	"github.com/rocegen/rocegen/internal/collector"
	"github.com/rocegen/rocegen/internal/rc"
)

// StartCollectorWith is StartCollector for one that answers as another RDMA stack does.
func StartCollectorWith(ctx context.Context, o CollectorOptions, quirks rc.Quirks) (*Collector, error) {
	running, err := collector.Start(ctx, o, quirks)
	return &Collector{running}, err
}
