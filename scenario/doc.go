// Package scenario describes a run, as plain data: how to reach the wire ([Link]), how to
// connect and write ([Options]), what to send ([Load]), and what came of it ([Summary]). It
// does the same for a collector, a store and a benchmark's search.
//
// Every field may be left zero, which means its default. Each is also a flag of the rocegen
// command. Package rocegen runs these descriptions, and has an alias for each type.
package scenario
