package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/rocegen/rocegen/internal/dta"
)

// The parts of the help that follow from the table of primitives.

// queryUse returns the usage line of query, where a list takes no keys.
func queryUse() string {
	var keyed, lists []string
	for p := range dta.NumStored {
		if p.Traits().Lists {
			lists = append(lists, p.String())
		} else {
			keyed = append(keyed, p.String())
		}
	}
	return fmt.Sprintf("query %s KEY… | query %s", strings.Join(keyed, "|"), strings.Join(lists, "|"))
}

// storePorts says on which RDMA-CM port each store is.
func storePorts() string {
	var ports []string
	for p := range dta.NumStored {
		format := "%v %d"
		if p.Traits().Lists {
			format = "%v %d+i for list i"
		}
		ports = append(ports, fmt.Sprintf(format, p, p.Port()))
	}
	return strings.Join(ports, ", ")
}

// mixRow prints the reports of each primitive, if there were several.
func mixRow(w io.Writer, byPrimitive map[string]uint64) {
	if len(byPrimitive) > 1 {
		countsRow(w, "of those", byPrimitive)
	}
}
