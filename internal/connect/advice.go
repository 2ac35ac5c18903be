// Package connect owns the ways in which a sender gets its queue pairs.
package connect

import (
	"fmt"

	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/option"
)

// Advice returns the likely cause of a REJ, and what to try next.
func Advice(r cm.Reason) string {
	switch r {
	case 1, 2, cm.NoResources:
		return fmt.Sprintf("the collector is out of resources; close other connections or ask for fewer with %v",
			option.QueuePairs)
	case cm.InvalidService:
		return fmt.Sprintf("nothing listens on that port; start the collector, check %v, or use %v",
			option.Port, option.Wait)
	case cm.InvalidTransport:
		return fmt.Sprintf("the port does not take reliable connections; check %v", option.Port)
	case cm.StaleConnection:
		return fmt.Sprintf("the collector still holds a connection from this queue pair number; try again or change %v",
			option.LocalQPN)
	case 12, 13, 24, 25: // the primary path's addresses, and redirections
		return "check that the collector's RDMA port has the address that you named, " +
			"and a route back to the source address"
	case 15: // the primary path's traffic class
		return fmt.Sprintf("change %v or %v", option.DSCP, option.ECN)
	case cm.InvalidMTU:
		return fmt.Sprintf("the collector's link is too small for it; lower %v", option.MTU)
	case cm.FewResources:
		return fmt.Sprintf("lower %v", option.Outstanding)
	case cm.ConsumerReject:
		return fmt.Sprintf("the collector program refused the connection; read its log, and see whether it wants %v",
			option.PrivateData)
	case 5, 11, 14, 16, 17, 18, 19, 20, 21, 22, 23, 29, 31, 32, 33, 35: // other fields of the REQ
		return fmt.Sprintf("compare the REQ with one from a NIC that the collector accepts, and use its values with %v",
			option.Profile)
	}
	return "try again, and read the collector's log if it happens again"
}
