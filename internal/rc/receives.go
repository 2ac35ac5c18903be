package rc

import "github.com/rocegen/rocegen/roce"

// receiveWindow is how many messages that need a receive may be in flight. A
// responder that runs out drops all that follow and asks for a pause, which Linux
// sets to 655 ms, so it pays to stay within what it has. A NIC tells that as credits
// in each ACK. Of other responders it is learnt from their RNR NAKs.
type receiveWindow struct {
	learnt   int
	credits  int
	doubling bool // until the first RNR NAK
}

func newReceiveWindow() receiveWindow {
	const initial = 16
	return receiveWindow{learnt: initial, credits: MaxWindow, doubling: true}
}

// size is at least 1, as only a message brings the ACK that has new credits.
func (w *receiveWindow) size() int { return max(1, min(w.learnt, w.credits)) }

func (w *receiveWindow) acknowledged(syndrome roce.Syndrome, frames int) {
	w.credits = Credits(syndrome)
	if !w.doubling {
		frames = 1
	}
	w.learnt = min(MaxWindow, w.learnt+frames)
}

func (w *receiveWindow) refused() {
	w.learnt = max(1, w.learnt/2)
	w.doubling = false
}

// Credits returns the receives that the syndrome of an ACK tells of, or MaxWindow if
// it does not tell. The codes count 0, 1, 2, 3, 4, 6, 8, 12 and so on.
func Credits(syndrome roce.Syndrome) int {
	switch code := int(syndrome); {
	case syndrome >= roce.ACK:
		return MaxWindow
	case code < 2:
		return code
	default:
		return (2 + code%2) << (code/2 - 1)
	}
}
