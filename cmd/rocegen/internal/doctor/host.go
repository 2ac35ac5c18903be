package doctor

import (
	"errors"
	"os"
	"strings"

	"github.com/safchain/ethtool"
	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/host/nic"
	"github.com/rocegen/rocegen/internal/link/steer"
	"github.com/rocegen/rocegen/internal/link/xsk"
)

func capable(capability int) bool {
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return err == nil && sets[capability/32].Effective&(1<<(capability%32)) != 0
}

func grant() string {
	program, err := os.Executable()
	if err != nil {
		program = "$(command -v rocegen)"
	}
	return "sudo setcap cap_net_raw,cap_net_admin,cap_bpf,cap_ipc_lock+ep " + program
}

func privileges() Check {
	var missing []string
	if !capable(unix.CAP_NET_RAW) {
		missing = append(missing, "CAP_NET_RAW")
	}
	if !capable(unix.CAP_NET_ADMIN) {
		missing = append(missing, "CAP_NET_ADMIN")
	}
	if !capable(unix.CAP_BPF) && !capable(unix.CAP_SYS_ADMIN) {
		missing = append(missing, "CAP_BPF")
	}
	switch lacks := strings.Join(missing, ", "); {
	case missing == nil:
		return verdict(OK, "CAP_NET_RAW, CAP_NET_ADMIN and CAP_BPF are there")
	case capable(unix.CAP_NET_RAW):
		return verdict(Warn, "this process lacks %s, so only the slower packet back end works", lacks).fix("%s",
			grant())
	default:
		return verdict(Fail, "this process lacks %s; run as root, or grant them", lacks).fix("%s", grant())
	}
}

func lockedMemory() Check {
	if capable(unix.CAP_IPC_LOCK) {
		return verdict(OK, "CAP_IPC_LOCK lifts the limit")
	}
	xsk.RaiseMemoryLimit() // of this process, as a run does
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit); err != nil {
		return verdict(Skip, "the limit cannot be read: %v", err)
	}
	sender := xsk.Config{RxBuffers: 1024, LargestFrame: 1500}
	switch need := uint64(sender.Bytes()); {
	case limit.Cur == unix.RLIM_INFINITY:
		return verdict(OK, "there is no limit")
	case limit.Cur < need:
		return verdict(Fail, "the limit is %d KiB, and AF_XDP needs %d KiB for each queue",
			limit.Cur>>10, need>>10).fix("sudo prlimit --pid $$ --memlock=unlimited")
	default:
		return verdict(OK, "the limit of %d KiB holds %d of a sender's queues", limit.Cur>>10, limit.Cur/need)
	}
}

// kernel makes a socket and loads the program, but binds and attaches neither.
func kernel() Check {
	var name unix.Utsname
	_ = unix.Uname(&name) // it fails only for a bad pointer
	release := "Linux " + unix.ByteSliceToString(name.Release[:])
	fd, err := unix.Socket(unix.AF_XDP, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		_ = unix.Close(fd)
		var program *steer.Program
		if program, err = steer.Load(nil, 1, false); err == nil {
			_ = program.Close()
			return verdict(OK, "%s has AF_XDP and accepts the XDP program", release)
		}
	}
	if errors.Is(err, unix.EPERM) || errors.Is(err, datapath.ErrPermission) {
		if privileges().Status == OK {
			return verdict(Warn, "%s refuses AF_XDP or BPF despite the capabilities, "+
				"as in a user namespace or under seccomp", release).fix("rocegen send --backend packet")
		}
		return verdict(Skip, "%s; trying AF_XDP and BPF takes the privileges above", release)
	}
	return verdict(Fail, "%s cannot run the xdp back end (%v), which takes Linux 5.15 with CONFIG_XDP_SOCKETS",
		release, err).fix("rocegen send --backend packet")
}

// examineInterface returns whether the interface has carrier. The faults of one
// that a run might not use at all are only warnings.
func (e *examination) examineInterface(iface *nic.Interface, chosen bool) bool {
	for _, c := range []struct {
		name  string
		check func(*nic.Interface) Check
	}{{"driver", driver}, {"xdp hook", xdpHook}, {"carrier", carrier}, {"pause", pause}} {
		if !chosen && !iface.Up && c.name != "carrier" {
			continue
		}
		result := c.check(iface)
		if !chosen && result.Status == Fail {
			result.Status = Warn
		}
		e.note(c.name, result)
	}
	return iface.Carrier
}

func driver(i *nic.Interface) Check {
	name := i.Name + " (" + i.Driver + ")"
	support, known := i.XDPSupport()
	switch device := i.RDMADevice(); {
	case !i.Ethernet:
		return verdict(Fail, "%s is not an Ethernet interface; name another with --iface", name).fix("rocegen devices")
	case device != "":
		return verdict(Warn, "%s has the RDMA device %s, which may consume the replies on UDP 4791", name, device).
			fix("sudo devlink dev param set pci/%s name enable_roce value false cmode driverinit && sudo devlink "+
				"dev reload pci/%[1]s", i.Bus)
	case !known:
		return verdict(OK, "%s; a kernel before 6.3 does not report XDP support, so see the mode that a run prints",
			name)
	case support.ZeroCopy:
		return verdict(OK, "%s has native XDP with zero-copy", name)
	case support.Native:
		return verdict(OK, "%s has native XDP, in copy mode only", name)
	}
	return verdict(Warn, "%s has no native XDP, so frames take the slower generic path; another interface may have it",
		name).fix("rocegen devices")
}

func xdpHook(i *nic.Interface) Check {
	if i.Program == 0 {
		return verdict(OK, "that of %s is free", i.Name)
	}
	return verdict(Fail, "that of %s is held by %s, so a run falls back to the slower packet back end; "+
		"stop its owner, or if it has none, detach it", i.Name, steer.Occupant(i.Index)).
		fix("sudo ip link set %s xdp off", i.Name)
}

func carrier(i *nic.Interface) Check {
	switch {
	case !i.Up:
		return verdict(Fail, "%s is down", i.Name).fix("sudo ip link set %s up", i.Name)
	case !i.Carrier:
		return verdict(Fail, "%s has no carrier; check the cable, and that the port at its other end is up",
			i.Name).fix("sudo ethtool --negotiate %s", i.Name)
	}
	return verdict(OK, "%s is up", i.Name)
}

func pause(i *nic.Interface) Check {
	var settings ethtool.Pause
	tool, err := ethtool.NewEthtool()
	if err == nil {
		defer tool.Close()
		settings, err = tool.GetPause(i.Name)
	}
	switch {
	case errors.Is(err, unix.EOPNOTSUPP):
		return verdict(OK, "%s has no pause settings", i.Name)
	case err != nil:
		return verdict(Skip, "those of %s cannot be read: %v", i.Name, err)
	case settings.RxPause == 0:
		return verdict(Warn, "%s ignores pause frames, so unless priority flow control is on, "+
			"a busy collector or switch drops what it cannot take", i.Name).
			fix("sudo ethtool -A %s rx on tx on", i.Name)
	}
	return verdict(OK, "%s heeds pause frames", i.Name)
}
