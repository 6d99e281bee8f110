package images

import (
	"crypto/sha256"
	"encoding/binary"
	"time"
)

// NextScan returns when tags that were listed at last are due again: after
// between a half and a whole interval.
//
// Each key has a beat of its own within the interval, which scans reach after
// at most two steps and then keep. So different keys are spread out however
// they started, and scans of one key fall together and can share a listing.
func NextScan(key string, last time.Time, interval time.Duration) time.Time {
	digest := sha256.Sum256([]byte(key))
	// The beat does not depend on the interval, so that of 5m falls on that of 1m.
	beat := int64(binary.BigEndian.Uint32(digest[:])) * int64(time.Millisecond)
	sinceBeat := time.Duration((last.UnixNano() - beat) % int64(interval))
	return last.Add(max(interval-sinceBeat, interval/2))
}
