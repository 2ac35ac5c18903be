package sender_test

import (
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/scenario"
)

func TestVerifyRefusesAListThatIsNotEmptyAtAGuessedHead(t *testing.T) {
	play(t, func(s *scene) {
		o := scenario.Options{Primitive: scenario.Append, Verify: true}
		first := s.stream(o)
		s.send(first, 100)
		labtest.Check(t, first.Verify(t.Context()))
		labtest.Check(t, first.Close())

		_, err := s.connect(o)
		requireError(t, err, usage.Err, "not empty from slot 0")
		o.Overwrite = true
		again := s.stream(o)
		s.send(again, 10)
		labtest.Check(t, again.Verify(t.Context()))
		if bytes := again.Summary().VerifiedBytes; bytes != 40 {
			t.Errorf("%d bytes were compared", bytes)
		}
	})
}
