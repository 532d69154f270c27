package niceeval

import (
	"cmp"
	"fmt"
	"io"
	"iter"

	"github.com/tmaxmax/go-sse"
)

// An SSEFrame is one server-sent event.
type SSEFrame struct {
	// Event is "message" unless the server named it.
	Event string
	Data  string
	// ID is the last id that the server gave, in this frame or before.
	ID string
}

// ReadSSE yields the frames of a text/event-stream body, each of up to 64 MiB, and stops after an
// error. It skips frames with no data, and one that the end of the stream cut short.
func ReadSSE(body io.Reader) iter.Seq2[SSEFrame, error] {
	return func(yield func(SSEFrame, error) bool) {
		for event, err := range sse.Read(body, &sse.ReadConfig{MaxEventSize: maxMessage}) {
			if err != nil {
				yield(SSEFrame{}, fmt.Errorf("reading server-sent events: %w", err))
				return
			}
			frame := SSEFrame{Event: cmp.Or(event.Type, "message"), Data: event.Data, ID: event.LastEventID}
			if frame.Data != "" && !yield(frame, nil) {
				return
			}
		}
	}
}
