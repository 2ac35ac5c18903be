package main

import (
	"context"
	"errors"
	"io/fs"
	"syscall"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/check"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/expect"
	"github.com/rocegen/rocegen/internal/files"
)

// errorKinds gives the word of error_kind, which scripts depend on. The first row that
// matches counts, so causes stand before their consequences.
var errorKinds = []struct {
	kind string
	err  error
}{
	{"permission", rocegen.ErrPermission},
	{"permission", fs.ErrPermission},
	{"busy", datapath.ErrBusy},
	{"busy", files.ErrLocked},
	{"busy", syscall.EADDRINUSE},
	{"invalid", rocegen.ErrInvalid},
	{"link", datapath.ErrLinkDown},
	{"link", datapath.ErrLinkGone},
	{"unreachable", rocegen.ErrUnreachable},
	{"rejected", rocegen.ErrRejected},
	{"refused", rocegen.ErrRefused},
	{"refused", syscall.ECONNREFUSED},
	{"lost", dta.ErrLost},
	{"stalled", rocegen.ErrStalled},
	{"disconnected", rocegen.ErrDisconnected},
	{"silent", rocegen.ErrSilent},
	{"unsuitable", rocegen.ErrUnsuitable},
	{"unsuitable", datapath.ErrNoZeroCopy},
	{"different", rocegen.ErrDifferent},
	{"different", expect.ErrDifferent},
	{"rules", check.ErrFailed},
	{"unconfirmed", rocegen.ErrUnconfirmed},
	{"unverified", rocegen.ErrUnverified},
	{"no_space", syscall.ENOSPC},
	{"interrupted", context.Canceled},
}

// gateFailure is a result that did not pass a gate of bench.
type gateFailure struct{ error }

func (g gateFailure) Unwrap() error { return g.error }

func atGate(err error) error {
	if err == nil {
		return nil
	}
	return gateFailure{err}
}

// storedFailure is the error of a result from a file, with the kind that the file gives it.
type storedFailure struct {
	error
	kind string
}

func errorKind(err error) string {
	var stored storedFailure
	errors.As(err, &stored)
	for _, row := range errorKinds {
		if errors.Is(err, row.err) || row.kind == stored.kind {
			return row.kind
		}
	}
	if errors.As(err, new(gateFailure)) {
		return "gate"
	}
	return "failed"
}
