package node

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/xdp"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/scenario"
)

func TestAdviceNamesTheOptionThatHelps(t *testing.T) {
	for err, want := range map[error]string{
		datapath.ErrNoZeroCopy:                    fmt.Sprint(option.ZeroCopy, " auto allows copy mode"),
		datapath.ErrBusy:                          fmt.Sprint(option.Backend, " packet needs no XDP"),
		xdp.ErrSpansBuffers:                       fmt.Sprint(option.MTU, " 2048"),
		&xdp.Hindrance{Members: []string{"eth0"}}: fmt.Sprint(option.Interface, " the member"),
	} {
		if got := adviseXDP(err); !errors.Is(got, err) || !strings.Contains(got.Error(), want) {
			t.Errorf("%q lacks %q", got, want)
		}
	}
}

func TestAutoFallsBackOnlyWhereAnotherBackendMayWork(t *testing.T) {
	auto := Options{Link: scenario.Link{Backend: scenario.Auto}}
	for err, want := range map[error]bool{
		nil: false, datapath.ErrLinkDown: false, context.Canceled: false, usage.Err: false,
		datapath.ErrBusy: true, datapath.ErrPermission: true,
	} {
		if auto.fallsBack(err) != want {
			t.Errorf("falling back after %v is not %t", err, want)
		}
	}
}
