package perftest

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/rocegen/rocegen/roce"
)

// MaxQPs is the most queue pairs of one client.
const MaxQPs = 1024

// Host is what a server has its queue pairs from.
type Host interface {
	// Accepting says, with -R, whether the client is about to connect them.
	Accepting(bool)
	// Offer returns our side of one of the client's queue pairs. Without -R it makes it.
	Offer(theirs Record, mtu roce.MTU) (Record, error)
	// Busy reports whether frames have arrived since it was last asked.
	Busy() bool
}

// Server is the side that answers.
type Server struct {
	Channel Channel
	OverCM  bool
	Host    Host
	MTU     roce.MTU
}

// Result is what a client says that it has done. It is zero for one that does not say.
type Result struct{ Size, Messages uint64 }

// receive waits for as long as the client's frames keep coming.
func (s *Server) receive(n int) ([]byte, error) {
	for {
		message, err := s.Channel.Receive(n)
		if !errors.Is(err, os.ErrDeadlineExceeded) || !s.Host.Busy() {
			return message, err
		}
	}
}

// answer takes a message as long as ours and sends that, or with nil takes n bytes and agrees with them.
func (s *Server) answer(n int, ours []byte) ([]byte, error) {
	theirs, err := s.receive(n)
	if err != nil {
		return nil, err
	}
	if len(theirs) != n {
		return nil, fmt.Errorf("a message of %d bytes %w the %d of perftest's next step", len(theirs), ErrMismatch, n)
	}
	if ours == nil {
		ours = theirs
	}
	return theirs, s.Channel.Send(ours)
}

func (s *Server) introduce() error {
	message, err := s.answer(versionLen, versionMessage())
	if err != nil {
		return err
	}
	version, err := parseVersion(message)
	for range 2 { // the buffer's size and the cache line's
		if err == nil {
			_, err = s.answer(4, nil)
		}
	}
	if err != nil {
		return err
	}
	if message, err = s.answer(2, mtuMessage(s.MTU)); err != nil {
		return err
	}
	s.MTU = smallerMTU(s.MTU, message)
	if version == negotiating {
		if message, err = receiveSettings(s.receive, s.Channel); err == nil {
			err = s.Channel.Send(message)
		}
	}
	return err
}

// next returns the next record, or else the first figure of the result.
func (s *Server) next() ([]byte, error) {
	message, err := s.receive(figureLen)
	if err != nil || s.OverCM || message[0] == 0 { // no size is that large, and no text starts so
		return message, err
	}
	rest, err := s.receive(int(textForm) - figureLen)
	return append(message, rest...), err
}

// Serve answers one client to its end. It need not know the client's options: a record
// with a new QPN is a new queue pair, and all the others only keep the two in step.
func (s *Server) Serve() (Result, error) {
	const mostRecords = 2*MaxQPs + 64
	if err := s.introduce(); err != nil {
		return Result{}, err
	}
	offered := map[roce.QPN]Record{}
	for i := range mostRecords {
		message, err := s.next()
		switch {
		case errors.Is(err, io.EOF) && len(offered) > 0:
			return Result{}, nil
		case err != nil:
			return Result{}, err
		case len(message) == figureLen:
			return s.finish(message)
		}
		theirs, err := decode(message)
		if err != nil {
			return Result{}, err
		}
		s.Host.Accepting(s.OverCM && i == 0) // two empty records enclose the connecting
		if _, known := offered[theirs.QPN]; !known && theirs.QPN != 0 {
			if len(offered) == MaxQPs {
				break
			}
			if offered[theirs.QPN], err = s.Host.Offer(theirs, s.MTU); err != nil {
				return Result{}, err
			}
		}
		ours := offered[theirs.QPN]
		if err := s.Channel.Send(form(len(message)).encode(&ours)); err != nil {
			return Result{}, err
		}
	}
	return Result{}, fmt.Errorf("it wants more than %d queue pairs, or more steps than those take", MaxQPs)
}

// finish takes the figures that follow the first, and the last record.
func (s *Server) finish(size []byte) (Result, error) {
	result := Result{Size: be.Uint64(size)}
	if err := s.Channel.Send(size); err != nil {
		return result, err
	}
	for i := range figures - 1 {
		figure, err := s.answer(figureLen, nil)
		if err != nil {
			return result, err
		}
		if i == 0 {
			result.Messages = be.Uint64(figure)
		}
	}
	last, err := s.next()
	if err != nil {
		return result, err
	}
	return result, s.Channel.Send(last)
}
