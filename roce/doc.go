// Package roce owns the bytes of RDMA over Converged Ethernet: the opcode
// table, the transport headers, sequence numbers and the invariant CRC (ICRC).
// It keeps no connection state and does no I/O.
//
// There are two ways to build a frame. [Encode] lays out any [Packet] field by
// field and is meant to be obviously right. A [Template] is built once for one
// queue pair and one frame shape, and then stamps out batches in which only the
// PSN, the address and the payload change. Property tests hold the two equal.
//
// [Parse] reads a frame without allocating and says why it rejects one.
package roce
