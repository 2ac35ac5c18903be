package connect

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/files"
	"github.com/rocegen/rocegen/internal/usage"
)

// A profile is the file that carries a NIC's REQ parameters from a capture to a connection.
const profileVersion = 1

type profileFile struct {
	Version int `json:"version"`
	// Source is for people: where the values came from.
	Source string `json:"source,omitempty"`
	cm.Profile
}

// EncodeProfile returns the content of a profile's file.
func EncodeProfile(p cm.Profile, source string) []byte {
	text, _ := json.MarshalIndent(profileFile{profileVersion, source, p}, "", "  ") // numbers and strings always encode
	return append(text, '\n')
}

// ReadProfile reads a profile. A field that is left out keeps its default.
func ReadProfile(path string) (cm.Profile, error) {
	f := profileFile{Profile: cm.DefaultProfile()}
	err := files.ReadJSON(path, profileVersion, func(text []byte) error {
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&f); err != nil {
			return err
		}
		return checkProfile(&f.Profile)
	})
	if err != nil {
		return f.Profile, usage.Errorf("cannot use the profile: %w; `rocegen dump CAPTURE --profile FILE` writes one",
			err)
	}
	return f.Profile, nil
}

// checkProfile refuses what does not fit its field of the REQ.
func checkProfile(p *cm.Profile) error {
	for _, field := range []struct {
		name        string
		value, most uint8
	}{
		{"remote_cm_timeout", uint8(p.RemoteTimeout), 31}, {"local_cm_timeout", uint8(p.LocalTimeout), 31},
		{"ack_timeout", uint8(p.AckTimeout), 31},
		{"max_cm_retries", p.MaxCMRetries, 15}, {"retry_count", p.RetryCount, 7},
		{"rnr_retry_count", p.RNRRetryCount, 7},
		{"packet_rate", p.PacketRate, 63}, {"service_level", p.ServiceLevel, 15},
	} {
		if field.value > field.most {
			return fmt.Errorf("%s is %d, and can be at most %d", field.name, field.value, field.most)
		}
	}
	return nil
}

// WriteProfile writes a profile. It replaces an earlier profile, but no other file.
func WriteProfile(path string, p cm.Profile, source string) error {
	if info, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		if err == nil && !info.Mode().IsRegular() {
			err = fs.ErrInvalid
		} else if err == nil && info.Size() > 0 {
			_, err = ReadProfile(path)
		}
		if err != nil {
			return usage.Errorf("%s exists and is no profile that this rocegen reads, so it is left alone; "+
				"give --profile another name, or - for standard output", path)
		}
	}
	if err := files.WriteFile(path, EncodeProfile(p, source)); err != nil {
		return usage.Errorf("%w; give --profile another path", err)
	}
	return nil
}
