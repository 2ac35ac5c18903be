package collector

import (
	"cmp"
	"fmt"
)

// fault is endpoint.Config.Fault.
func (c *Collector) fault(addr uintptr) bool {
	c.harmMutex.Lock()
	defer c.harmMutex.Unlock()
	for _, s := range c.Stores.ByPort {
		if err := s.Fault(addr); err != nil {
			c.harm = cmp.Or(c.harm, err)
			return true
		}
	}
	return false
}

// checkStores returns the first harm that befell a store, once.
func (c *Collector) checkStores() error {
	c.harmMutex.Lock()
	defer c.harmMutex.Unlock()
	for _, s := range c.Stores.ByPort {
		if c.harm == nil {
			c.harm = s.Check()
		}
	}
	if c.harm == nil || c.harmTold {
		return nil
	}
	c.harmTold = true
	return fmt.Errorf("%w, so reports that were acknowledged may be lost; "+
		"stop a collector before its stores are changed", c.harm)
}
