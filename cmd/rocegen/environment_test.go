package main

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
)

func TestTypedFlagsWinOverTheEnvironment(t *testing.T) {
	t.Setenv("ROCEGEN_ON_BOTH", "unread")
	t.Setenv("ROCEGEN_IN_ENVIRONMENT", "2")
	t.Setenv("ROCEGEN_EMPTY", "")
	cmd := new(cobra.Command)
	cases := map[string]struct {
		value                   int
		given, typed, overruled bool
	}{
		"on-both":        {1, true, true, false},
		"in-environment": {2, true, false, true},
		"empty":          {9, false, false, false},
	}
	for name := range cases {
		cmd.Flags().Int(name, 9, "")
	}
	labtest.Check(t, cmd.ParseFlags([]string{"--on-both", "1"}))
	labtest.Check(t, applyEnvironment(cmd.Flags()))
	for name, want := range cases {
		got := want
		got.value, _ = cmd.Flags().GetInt(name)
		got.given = given(cmd, name)
		got.typed = typed(cmd, name)
		got.overruled = overruled(cmd, name, "on-both")
		if got != want || overruled(cmd, name, "in-environment") {
			t.Errorf("%s: %+v, want %+v", name, got, want)
		}
	}
}

func TestABadVariableIsNamed(t *testing.T) {
	t.Setenv("ROCEGEN_REGION_LEN", "much")
	t.Setenv("ROCEGEN_WINDOW", "8") // a good one after it must not hide the error
	err := applyEnvironment(newSendCommand().Flags())
	if err == nil || !strings.Contains(err.Error(), "ROCEGEN_REGION_LEN") {
		t.Error(err)
	}
}
