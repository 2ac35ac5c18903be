// Package metrics owns the figures of a command while it runs: the Prometheus
// endpoint and the JSON line of each interval. Both pull from the counters that
// the workers keep anyway, so nothing is added for each frame.
package metrics

import (
	"errors"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

const prefix = "rocegen_"

// Source returns the present figures. Any goroutine may call it.
type Source func() []Sample

// Server serves /metrics.
type Server struct {
	listener net.Listener
	http     http.Server
	registry *prometheus.Registry
	source   atomic.Pointer[Source]
}

// Listen starts to serve. There are only the process's own figures until Watch.
func Listen(address string) (*Server, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	s := &Server{listener: listener, registry: prometheus.NewRegistry()}
	s.registry.MustRegister(puller{s}, collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	// Each scrape takes a turn from every worker, so only a few may run at once.
	const mostScrapes, patience = 4, 10 * time.Second
	routes := http.NewServeMux()
	routes.Handle("GET /metrics",
		promhttp.HandlerFor(s.registry, promhttp.HandlerOpts{MaxRequestsInFlight: mostScrapes}))
	routes.Handle("GET /{$}", http.RedirectHandler("/metrics", http.StatusFound))
	s.http.Handler = routes
	s.http.ReadTimeout = patience
	s.http.WriteTimeout = patience
	s.http.IdleTimeout = 5 * time.Minute
	go func() { _ = s.http.Serve(listener) }() // it ends with Close
	return s, nil
}

// Addr returns where the server listens.
func (s *Server) Addr() net.Addr { return s.listener.Addr() }

// Watch sets where the figures come from.
func (s *Server) Watch(source Source) { s.source.Store(&source) }

// Latency adds the latency histogram and returns how to feed it. Call it once.
func (s *Server) Latency() func(time.Duration) {
	const shortest, buckets = 2e-6, 22
	h := prometheus.NewHistogram(prometheus.HistogramOpts{
		Name: prefix + "latency_seconds", Help: "Time from when a sampled frame was due until its ACK.",
		Buckets: prometheus.ExponentialBuckets(shortest, 2, buckets),
	})
	s.registry.MustRegister(h)
	return func(sample time.Duration) { h.Observe(sample.Seconds()) }
}

// Close stops serving.
func (s *Server) Close() error {
	if err := s.http.Close(); !errors.Is(err, net.ErrClosed) {
		return err
	}
	return nil
}

// puller is a prometheus.Collector that learns its figures from the source.
type puller struct{ server *Server }

func (puller) Describe(chan<- *prometheus.Desc) {}

func (p puller) Collect(out chan<- prometheus.Metric) {
	source := p.server.source.Load()
	if source == nil {
		return
	}
	for _, s := range (*source)() {
		name := prefix + s.Name + "_total"
		kind := prometheus.CounterValue
		if s.Gauge {
			name = prefix + s.Name
			kind = prometheus.GaugeValue
		}
		if s.ByReason == nil {
			out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, s.Help, nil, nil), kind, s.Value)
		}
		for reason, n := range s.ByReason {
			out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, s.Help, []string{"reason"}, nil), kind,
				float64(n), reason)
		}
	}
}
