// Package rc owns the reliable connected transport: the [Requester], which
// turns work into frames and keeps it until it is acknowledged, and the
// [Responder], which checks frames and executes them on a memory [Region].
//
// Neither does I/O or reads a clock. Each takes packets and the time, and tells
// what to send and when to be called again. They know nothing of the connection
// manager; their owner checks addresses and the ICRC before it calls them.
//
// A work request is a [Message], or for one small frame a compact one, in the form
// that package stamp builds frames from.
//
// Numbers such as C9-88 are compliance statements of the InfiniBand Architecture
// Specification, volume 1, as Linux's rxe_resp.c quotes them.
package rc
