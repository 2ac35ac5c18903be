// Package roce owns the bytes of RDMA over Converged Ethernet: the opcode
// table, the transport headers, sequence numbers and the invariant CRC (ICRC).
// It keeps no connection state and does no I/O.
//
// [Encode] lays out any [Packet] field by field. [Parse] reads a frame without
// allocating and says why it rejects one.
package roce
