// Package bedrock follows the binary event stream in which Bedrock sends Claude's
// answers. It only watches: the bytes go to the SDK as they came.
package bedrock

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"

	"github.com/seawall-go/seawall/internal/sse"
	"github.com/seawall-go/seawall/internal/wire"
)

// A frame is a prelude, headers, a payload and a checksum. The prelude holds the
// frame's length, the headers' length and a checksum of those two.
const (
	preludeSize  = 12
	checksumSize = 4
	maxFrameSize = 16 << 20 // AWS's own limit
)

// A Follower gives the Messages event in each frame to a stream. At anything else,
// such as an exception or another vendor's JSON, it gives up and leaves the rest to
// the SDK. It belongs to one goroutine.
type Follower struct {
	// Stream has what is known of the answer so far.
	Stream wire.Stream

	pending bytes.Buffer // the start of the next frame
	framed  bool         // a sound prelude has come
	begun   bool         // and so has message_start
	whole   bool         // and message_stop
	lost    bool
}

// Follow reads the next bytes of the stream.
func (f *Follower) Follow(p []byte) {
	if f.lost || f.whole {
		return
	}
	f.pending.Write(p)
	for !f.lost && !f.whole && f.pending.Len() >= preludeSize {
		size, payloadAt, ok := readPrelude(f.pending.Bytes())
		if !ok {
			f.lost = true
			return
		}
		f.framed = true
		if f.pending.Len() < size {
			return
		}
		f.readPayload(f.pending.Next(size)[payloadAt : size-checksumSize])
	}
}

func readPrelude(b []byte) (size, payloadAt int, ok bool) {
	total := int64(binary.BigEndian.Uint32(b))
	headers := int64(binary.BigEndian.Uint32(b[4:]))
	intact := crc32.ChecksumIEEE(b[:8]) == binary.BigEndian.Uint32(b[8:])
	if !intact || total > maxFrameSize || preludeSize+headers+checksumSize > total {
		return 0, 0, false
	}
	return int(total), int(preludeSize + headers), true
}

func (f *Follower) readPayload(payload []byte) {
	event, err := base64.StdEncoding.DecodeString(wire.String(wire.Member(payload, "bytes")))
	f.begun = f.begun || string(wire.Member(event, "type")) == `"message_start"`
	if err != nil || !f.begun {
		f.lost = true
		return
	}
	_, last, err := f.Stream.Event(sse.Event{Data: event})
	f.whole = last
	f.lost = err != nil
}

// Unfinished reports whether the answer is known to need more frames.
func (f *Follower) Unfinished() bool { return f.framed && !f.lost && !f.whole }
