// Package pipeline tests DTA from report to query: the binary as reporter,
// translator, collector and query, with Soft-RoCE and plain sockets as its peers.
package pipeline

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/lab"
)

func TestMain(m *testing.M) { labtest.Main(m) }

const (
	send = "send 192.0.2.2 --json"
	// report is for the translator on the sender's address.
	report = "report 192.0.2.1 --json"
)

// rig is a pair of namespaces with a collector.
type rig struct {
	*lab.Pair
	t         *testing.T
	dir       string
	collector *labtest.Process
}

func newRig(t *testing.T, flags ...string) *rig {
	t.Helper()
	r := &rig{Pair: labtest.Pair(t, lab.Wire{}), t: t, dir: t.TempDir()}
	labtest.Shell(t, r.Sender, "ip link set lo up")
	r.collect(flags...)
	return r
}

func (r *rig) collect(flags ...string) {
	r.t.Helper()
	r.collector = labtest.Collect(r.t, r.Collector, "--store", r.dir, strings.Join(flags, " "))
}

func (r *rig) run(args ...string) *labtest.Result {
	r.t.Helper()
	return labtest.Run(r.t, r.Sender, args...)
}

// query returns what a query prints.
func (r *rig) query(args ...string) string {
	r.t.Helper()
	return labtest.Run(r.t, nil, "query --store", r.dir, strings.Join(args, " ")).OK().Stdout
}

// await waits until a JSON query prints the lines.
func (r *rig) await(query string, want ...string) {
	r.t.Helper()
	labtest.Eventually(r.t, fmt.Sprint(query, " gives ", want), func() bool {
		return r.query("--json", query) == strings.Join(want, "\n")+"\n"
	})
}

type answer struct {
	Key   uint32
	Found bool
	Value uint64
	Hops  []uint32
}

func (r *rig) answers(args ...string) (all []answer) {
	r.t.Helper()
	for decoder := json.NewDecoder(strings.NewReader(r.query("--json", strings.Join(args, " ")))); decoder.More(); {
		all = append(all, answer{})
		labtest.Check(r.t, decoder.Decode(&all[len(all)-1]))
	}
	return all
}

func translate(t *testing.T, n *lab.Namespace, flags ...string) *labtest.Process {
	t.Helper()
	return labtest.Start(t, n, "translate 192.0.2.2 --json", strings.Join(flags, " ")).Ready()
}

type translated struct {
	labtest.Summary
	Rejected   uint64            `json:"reports_rejected"`
	Dropped    uint64            `json:"reports_dropped"`
	RejectedBy map[string]uint64 `json:"reports_rejected_by"`
	DroppedBy  map[string]uint64 `json:"reports_dropped_by"`
	Abandoned  uint64            `json:"frames_abandoned"`
	Reconnects uint64            `json:"reconnects"`
}

func finish(p *labtest.Process) translated { return labtest.Decode[translated](p.Stop().OK()) }

// socket is a plain UDP socket in a namespace.
type socket struct {
	t *testing.T
	*net.UDPConn
}

func listen(t *testing.T, n *lab.Namespace, address string, port int) socket {
	t.Helper()
	s := socket{t: t}
	labtest.Check(t, n.Do(func() (err error) {
		s.UDPConn, err = net.ListenUDP("udp", &net.UDPAddr{IP: net.ParseIP(address), Port: port})
		return err
	}))
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// send sends datagrams, given in hexadecimal, to the report port of an address.
func (s socket) send(to string, datagrams ...string) {
	s.t.Helper()
	for _, text := range datagrams {
		b, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
		labtest.Check(s.t, err)
		_, err = s.WriteToUDP(b, &net.UDPAddr{IP: net.ParseIP(to), Port: 40040})
		labtest.Check(s.t, err)
	}
}

func (s socket) expect(want string) {
	s.t.Helper()
	b := make([]byte, 100)
	labtest.Check(s.t, s.SetReadDeadline(time.Now().Add(20*time.Second)))
	n, err := s.Read(b)
	if got := fmt.Sprintf("% x", b[:n]); err != nil || got != want {
		s.t.Fatalf("received %q (%v), want %q", got, err, want)
	}
}

func file(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	labtest.Check(t, os.WriteFile(path, []byte(content), 0o666))
	return path
}
