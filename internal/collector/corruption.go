package collector

import (
	"cmp"
	"fmt"
)

// fault is endpoint.Config.Fault.
func (c *Collector) fault(addr uintptr) bool {
	c.corruptionMutex.Lock()
	defer c.corruptionMutex.Unlock()
	for _, s := range c.Stores.ByPort {
		if err := s.Fault(addr); err != nil {
			c.corruption = cmp.Or(c.corruption, err)
			return true
		}
	}
	return false
}

// checkStores returns the first corruption that befell a store, once.
func (c *Collector) checkStores() error {
	c.corruptionMutex.Lock()
	defer c.corruptionMutex.Unlock()
	for _, s := range c.Stores.ByPort {
		if c.corruption == nil {
			c.corruption = s.Check()
		}
	}
	if c.corruption == nil || c.corruptionTold {
		return nil
	}
	c.corruptionTold = true
	return fmt.Errorf("%w, so reports that were acknowledged may be lost; "+
		"stop a collector before its stores are changed", c.corruption)
}
