module github.com/rocegen/rocegen

go 1.25.0

require (
	github.com/google/gopacket v1.1.19
	pgregory.net/rapid v1.2.0
)

require (
	golang.org/x/net v0.48.0 // indirect
	golang.org/x/sys v0.47.0 // indirect
)
