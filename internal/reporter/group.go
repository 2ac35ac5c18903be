package reporter

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/usage"
)

// mostQueued is how many reports may wait for reporters that lag, before the others wait too.
const mostQueued = 128 << 10

// group is the reporter group: those that have their reports confirmed, one for each address, as a
// translator's answers name no port.
type group struct {
	members []*member
	polls   []unix.PollFd // by member
	queued  int
}

// member is a confirmer, with its socket for answers and the reports that it has yet to be offered.
type member struct {
	*Confirmer
	address netip.Addr
	answers *net.UDPConn
	queue   []Datagram
	offered []Datagram
	// failure is why it was given up, and abandoned counts the reports that it has not sent since.
	failure   error
	abandoned uint64
}

func newGroup(addresses origins, patience time.Duration) (*group, error) {
	g := new(group)
	for _, address := range addresses {
		answers, err := listenForAnswers(address)
		if err != nil {
			return nil, errors.Join(err, g.close())
		}
		confirmer := NewConfirmer(rand.Uint64(), patience)
		g.members = append(g.members, &member{Confirmer: confirmer, address: address, answers: answers})
		raw, err := answers.SyscallConn()
		if err == nil {
			err = raw.Control(g.watch)
		}
		if err != nil {
			return nil, errors.Join(err, g.close())
		}
	}
	return g, nil
}

// watch keeps a socket's descriptor, which is valid until close, so that one call waits for all.
func (g *group) watch(fd uintptr) {
	g.polls = append(g.polls, unix.PollFd{Fd: int32(fd), Events: unix.POLLIN})
}

// listenForAnswers opens a socket of the host, whichever way the reports leave.
func listenForAnswers(own netip.Addr) (*net.UDPConn, error) {
	conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(own, dta.GapPort)))
	switch {
	case errors.Is(err, unix.EADDRNOTAVAIL):
		return nil, usage.Errorf("--retransmit reads the translator's answers through the host, "+
			"which does not own %v; give --src-ip an address of the host, or drop --retransmit", own)
	case err != nil:
		return nil, fmt.Errorf("%w; the translator's answers go to that port, "+
			"so each reporter with --retransmit needs its own --src-ip", err)
	}
	return conn, nil
}

func (g *group) close() (err error) {
	for _, m := range g.members {
		err = errors.Join(err, m.answers.Close())
	}
	return err
}

// add copies each report to the queue of its reporter.
func (g *group) add(batch []Datagram) {
	for i := range batch {
		m := g.members[batch[i].origin%len(g.members)]
		if !m.alive() {
			m.abandoned++
			continue
		}
		m.queue = append(m.queue, batch[i])
		g.queued++
	}
}

func (m *member) alive() bool { return m.failure == nil }
func (m *member) busy() bool  { return m.alive() && (!m.Idle() || len(m.queue) > 0) }
func (m *member) free() bool  { return m.alive() && !m.busy() }

// settled reports whether no reporter has anything left to do.
func (g *group) settled() bool { return !slices.ContainsFunc(g.members, (*member).busy) }

// wantsMore reports whether a reporter is out of work, and there is room for more.
func (g *group) wantsMore() bool {
	return g.queued < mostQueued && slices.ContainsFunc(g.members, (*member).free)
}

// poll returns what a busy member sends now, which is valid until its next poll.
func (g *group) poll(index int, now clock.Time) ([]Datagram, error) {
	m := g.members[index]
	if m.Idle() {
		n := min(len(m.queue), mostUnconfirmed)
		m.offered = append(m.offered[:0], m.queue[:n]...)
		if n == len(m.queue) {
			m.queue = m.queue[:0]
		} else {
			m.queue = m.queue[n:]
		}
		g.queued -= n
		m.Offer(now, m.offered)
	}
	due, err := m.Poll(now)
	for i := range due {
		due[i].origin = index
	}
	return due, err
}

// finish has each reporter ask for the fate of its run. The group must be settled.
func (g *group) finish(now clock.Time) {
	for _, m := range g.members {
		if m.alive() {
			m.Finish(now)
		}
	}
}

// giveUp ends a member's run, and reports whether it was the last.
func (g *group) giveUp(index int, err error) (last bool) {
	m := g.members[index]
	m.failure = err
	m.abandoned += uint64(len(m.queue))
	g.queued -= len(m.queue)
	m.queue = nil
	g.polls[index].Fd = -1
	return !slices.ContainsFunc(g.members, (*member).alive)
}

// hear waits for answers until a time. It takes them from any address, since a switch answers
// in the collector's name or its own.
func (g *group) hear(until clock.Time) {
	wait := unix.NsecToTimespec(int64(max(0, until.Sub(clock.Now()))))
	if n, _ := unix.Ppoll(g.polls, &wait, nil); n <= 0 { // a signal is like a time-out
		return
	}
	const mostAtOnce = 2 * mostUnconfirmed
	var b [64]byte
	now := clock.Now()
	for i, poll := range g.polls {
		for heard := 0; poll.Revents != 0 && heard < mostAtOnce; heard++ {
			n, err := unix.Read(int(poll.Fd), b[:])
			if err != nil {
				break
			}
			g.members[i].Hear(now, b[:n])
		}
	}
}

// delivery counts what the member has not been offered as unconfirmed.
func (m *member) delivery() Delivery {
	l := m.Delivery
	l.Reports += uint64(len(m.queue)) + m.abandoned
	return l
}

func (g *group) delivery() (sum Delivery) {
	for _, m := range g.members {
		l := m.delivery()
		sum.Reports += l.Reports
		sum.Taken += l.Taken
		sum.Confirmed += l.Confirmed
		sum.Rejected += l.Rejected
		sum.Resent += l.Resent
		sum.Unproven = sum.Unproven || l.Unproven
	}
	return sum
}

// err returns how many reporters were given up, and why the first was, or nil.
func (g *group) err() error {
	failed := slices.DeleteFunc(slices.Clone(g.members), (*member).alive)
	switch {
	case len(failed) == 0:
		return nil
	case len(g.members) == 1:
		return failed[0].failure
	}
	return fmt.Errorf("%d of the %d reporters failed; for the one at %v, %w",
		len(failed), len(g.members), failed[0].address, failed[0].failure)
}
