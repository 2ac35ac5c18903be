package analyze

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/rocegen/rocegen/internal/units"
)

// Print writes a finished analysis.
func (s *Analysis) Print(w io.Writer) {
	fmt.Fprintf(w, "%s in %.3f s: %s RoCE, %s; %s\n",
		counted(s.Frames, "frame"), s.Seconds, units.Grouped(s.RoCEFrames),
		counted(s.Reports, "DTA report"), counted(uint64(len(s.Connections)), "connection"))
	for i, c := range s.Connections {
		fmt.Fprintf(w, "\nconnection %d (frame %d): %v to %v port %d, path MTU %d, %s\n",
			i+1, c.Frame, c.Client, c.Server, c.Port, c.MTU, c.State)
		if c.replies.count == 0 {
			fmt.Fprintf(w, "  client QPN %#x\n", c.ClientQPN)
			continue
		}
		fmt.Fprintf(w, "  client QPN %#x, first PSN %d; server QPN %#x, first PSN %d\n",
			c.ClientQPN, c.ClientPSN, c.ServerQPN, c.ServerPSN)
		if c.Region != nil {
			fmt.Fprintf(w, "  region offered: %v\n", c.Region)
		}
		if c.toServer != nil {
			c.toServer.print(w)
			c.toServer.peer.print(w)
		}
	}
	heading := "\nCM messages, and flows with no handshake in the capture\n"
	for _, flow := range s.Flows {
		if flow.connection == nil {
			fmt.Fprint(w, heading)
			heading = ""
			flow.print(w)
		}
	}
	if len(s.Findings) == 0 {
		fmt.Fprintln(w, "\nfindings: none")
		return
	}
	fmt.Fprintln(w, "\nfindings")
	for _, f := range s.Findings {
		fmt.Fprintf(w, "  frame %d: %s\n", f.Frame, f.Text)
	}
}

func (r *Region) String() string {
	return fmt.Sprintf("address %#x, %d bytes, rkey %#x", r.Addr, r.Len, r.RKey)
}

func (flow *Flow) print(w io.Writer) {
	if flow.Frames == 0 {
		return
	}
	fmt.Fprintf(w, "  %v: %s, %s", flow, counted(flow.Frames, "frame"), counted(flow.PayloadBytes, "payload byte"))
	if flow.Seconds > 0 {
		fmt.Fprintf(w, "; %sframes/s, %sb/s", units.SI(flow.FrameRate), units.SI(flow.PayloadGbps*1e9))
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(flow.Opcodes)) {
		parts = append(parts, units.Grouped(flow.Opcodes[name])+" "+name)
	}
	fmt.Fprintf(w, "\n    %s\n", strings.Join(parts, ", "))
	if flow.Touched != nil {
		fmt.Fprintf(w, "    memory touched: %v\n", flow.Touched)
	}
	if flow.Gaps+flow.Resends+flow.NAKs+flow.CNPs > 0 {
		fmt.Fprintf(w, "    %s, %s, %s, %s\n", counted(flow.Gaps, "gap"), counted(flow.Resends, "resend"),
			counted(flow.NAKs, "NAK"), counted(flow.CNPs, "CNP"))
	}
}
