package nic

import (
	"fmt"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// HashedQueues returns the queues over which RSS spreads frames, or all if the driver does
// not tell.
func (i *Interface) HashedQueues() (queues []int) {
	table := i.indirectionTable()
	for queue := range i.Queues {
		if len(table) == 0 || slices.Contains(table, uint32(queue)) {
			queues = append(queues, queue)
		}
	}
	return queues
}

// indirectionTable makes the call itself, because package ethtool lets the kernel write
// past its buffer where the table is as long as that of ice.
func (i *Interface) indirectionTable() []uint32 {
	const longest = 1 << 14
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer func() { _ = unix.Close(fd) }()
	table := &struct {
		command, size uint32
		entries       [longest]uint32
	}{command: unix.ETHTOOL_GRXFHINDIR, size: longest}
	request := struct {
		name [unix.IFNAMSIZ]byte
		data unsafe.Pointer
		_    [16]byte
	}{data: unsafe.Pointer(table)}
	copy(request.name[:], i.Name)
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.SIOCETHTOOL, uintptr(unsafe.Pointer(&request)))
	if errno != 0 {
		return nil
	}
	return table.entries[:table.size]
}

// SteerTo returns the shell command after which frames arrive only on the given
// queues, and are spread over them all.
func (i *Interface) SteerTo(queues []int) string {
	end := slices.Max(queues) + 1
	if i.Driver == "veth" { // it has no RSS: a frame keeps the queue that its sender chose
		return fmt.Sprintf("ethtool -L %s rx %d tx %[2]d", i.Name, end)
	}
	command := fmt.Sprintf("ethtool -X %s equal %d", i.Name, end)
	if len(queues) < end {
		weights := slices.Repeat([]string{"0"}, end)
		for _, queue := range queues {
			weights[queue] = "1"
		}
		command = fmt.Sprintf("ethtool -X %s weight %s", i.Name, strings.Join(weights, " "))
	}
	if len(queues) > 1 && i.Quirks().HashesAddressesOnly {
		for _, flow := range []string{"udp4", "udp6"} {
			command += fmt.Sprintf(" && ethtool -N %s rx-flow-hash %s sdfn", i.Name, flow)
		}
	}
	return command
}
