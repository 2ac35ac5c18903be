package dissect_test

import (
	"bytes"
	"testing"

	"github.com/google/gopacket"

	"github.com/rocegen/rocegen/roce/dissect"
)

func TestReportsWithUnknownOpcodesCanBeCrafted(t *testing.T) {
	for _, opcode := range []byte{0, 100, 255} {
		report := dissect.Report{Opcode: dissect.ReportOpcode(opcode), Redundancy: 2, Key: 7, Data: []byte{9}}
		buffer := gopacket.NewSerializeBuffer()
		err := report.SerializeTo(buffer, gopacket.SerializeOptions{})
		if want := []byte{opcode, 0, 2, 0, 0, 0, 7, 9}; err != nil || !bytes.Equal(buffer.Bytes(), want) {
			t.Errorf("opcode %d: got %x and %v, want %x", opcode, buffer.Bytes(), err, want)
		}
	}
}
