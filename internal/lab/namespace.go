package lab

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"syscall"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// Namespace is a network namespace.
type Namespace struct {
	handle netns.NsHandle
	// Netlink works inside the namespace, from any thread.
	Netlink *netlink.Handle
}

// NewNamespace makes a namespace with its loopback interface up.
func NewNamespace() (*Namespace, error) {
	n := &Namespace{handle: netns.None()}
	err := elsewhere(func() (err error) {
		if n.handle, err = netns.New(); err != nil {
			return err
		}
		// Without this, a new link-local address is of no use for a second.
		_ = os.WriteFile("/proc/sys/net/ipv6/conf/default/accept_dad", []byte("0"), 0)
		if n.Netlink, err = netlink.NewHandle(unix.NETLINK_ROUTE); err != nil {
			return err
		}
		return n.Netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: 1}})
	})
	if err != nil {
		n.Close()
		return nil, fmt.Errorf("make a network namespace: %w", err)
	}
	return n, nil
}

// elsewhere runs f on a thread whose namespace it may change, and changes it back.
func elsewhere(f func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		home, err := netns.Get()
		if err != nil {
			result <- err
			return
		}
		defer home.Close()
		err = f()
		if netns.Set(home) == nil { // or else the thread ends with the goroutine
			runtime.UnlockOSThread()
		}
		result <- err
	}()
	return <-result
}

// Do runs f inside the namespace. Goroutines that f starts are outside it, but
// sockets that it opens stay inside.
func (n *Namespace) Do(f func() error) error {
	return elsewhere(func() error {
		if err := netns.Set(n.handle); err != nil {
			return fmt.Errorf("enter a network namespace: %w", err)
		}
		return f()
	})
}

// Start starts a command inside the namespace. It is killed if we die.
func (n *Namespace) Start(cmd *exec.Cmd) error {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = new(syscall.SysProcAttr)
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	return n.Do(cmd.Start)
}

// Processes returns the IDs of the other processes that run inside the namespace.
func (n *Namespace) Processes() (pids []int) {
	var ours, theirs unix.Stat_t
	if unix.Fstat(int(n.handle), &ours) != nil {
		return nil
	}
	entries, _ := os.ReadDir("/proc") // without it, none can be found
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err == nil && pid != os.Getpid() && unix.Stat("/proc/"+entry.Name()+"/ns/net", &theirs) == nil &&
			theirs.Dev == ours.Dev && theirs.Ino == ours.Ino {
			pids = append(pids, pid)
		}
	}
	return pids
}

// Close lets go of the namespace. It does nothing on a nil Namespace.
func (n *Namespace) Close() {
	if n == nil {
		return
	}
	if n.Netlink != nil {
		n.Netlink.Close()
	}
	_ = n.handle.Close() // it was only ever read
}

// Wire describes a veth pair. Zeros mean one queue and an MTU of 1500.
type Wire struct{ Queues, MTU int }

// Join makes a veth pair between two namespaces and brings both ends up.
func Join(a *Namespace, aName string, b *Namespace, bName string, w Wire) error {
	attrs := netlink.NewLinkAttrs()
	attrs.Name = aName
	attrs.MTU = w.MTU
	attrs.NumRxQueues = max(1, w.Queues)
	attrs.NumTxQueues = max(1, w.Queues)
	veth := netlink.NewVeth(attrs)
	veth.PeerName = bName
	veth.PeerNamespace = netlink.NsFd(b.handle)
	if err := a.Netlink.LinkAdd(veth); err != nil {
		return fmt.Errorf("make a veth pair: %w; the kernel may lack the veth module: run `sudo modprobe veth`", err)
	}
	return errors.Join(a.Up(aName), b.Up(bName))
}

// Up gives an interface addresses and brings it up.
func (n *Namespace) Up(name string, addresses ...netip.Prefix) error {
	link, err := n.Netlink.LinkByName(name)
	if err != nil {
		return fmt.Errorf("interface %s: %w", name, err)
	}
	for _, prefix := range addresses {
		addr, err := netlink.ParseAddr(prefix.String())
		if err == nil {
			addr.Flags = unix.IFA_F_NODAD
			err = n.Netlink.AddrAdd(link, addr)
		}
		ipv6Off := errors.Is(err, unix.EACCES) || errors.Is(err, unix.EOPNOTSUPP)
		if err != nil && (prefix.Addr().Is4() || !ipv6Off) {
			return fmt.Errorf("give %s the address %v: %w", name, prefix, err)
		}
	}
	return n.Netlink.LinkSetUp(link)
}
