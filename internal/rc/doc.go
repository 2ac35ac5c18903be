// Package rc owns the reliable connected transport: the [Requester], which
// turns work into frames and keeps it until it is acknowledged, and the
// [Responder], which checks frames and executes them on a memory [Region].
//
// Neither does I/O or reads a clock. Each takes packets and the time, and tells
// what to send and when to be called again. They know nothing of the connection
// manager; their owner checks addresses and the ICRC before it calls them.
package rc
