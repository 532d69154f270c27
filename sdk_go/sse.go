package niceeval

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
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
// error. A frame that the end of the stream cut short is dropped.
func ReadSSE(body io.Reader) iter.Seq2[SSEFrame, error] {
	// Not go-sse, which cannot tell a frame with empty data from a keep-alive with none.
	return func(yield func(SSEFrame, error) bool) {
		lines := bufio.NewScanner(body)
		lines.Buffer(nil, maxMessage)
		lines.Split(sseLines())
		var event, id string
		var data []byte
		for bom := "\uFEFF"; len(data) <= maxMessage && lines.Scan(); bom = "" {
			line := strings.TrimPrefix(lines.Text(), bom)
			field, value, _ := strings.Cut(line, ":")
			value = strings.TrimPrefix(value, " ")
			switch {
			case field == "data":
				data = append(append(data, value...), '\n')
			case field == "event":
				event = value
			case field == "id" && !strings.Contains(value, "\x00"):
				id = value
			case line == "":
				if len(data) > 0 && !yield(SSEFrame{cmp.Or(event, "message"), string(data[:len(data)-1]), id}, nil) {
					return
				}
				event, data = "", nil
			}
		}
		if err := lines.Err(); len(data) > maxMessage || err == bufio.ErrTooLong {
			yield(SSEFrame{}, errors.New("reading server-sent events: a frame is over 64 MiB"))
		} else if err != nil {
			yield(SSEFrame{}, fmt.Errorf("reading server-sent events: %w", err))
		}
	}
}

// sseLines ends a line at CR, LF or CRLF. It never waits to see what follows a CR, since the server
// may send no more until it is answered.
func sseLines() bufio.SplitFunc {
	afterCR, searched := false, 0
	return func(data []byte, _ bool) (int, []byte, error) {
		start := 0
		if afterCR && bytes.HasPrefix(data, []byte("\n")) {
			start = 1
		}
		searched = max(searched, start)
		found := bytes.IndexAny(data[searched:], "\r\n")
		if found < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		end := searched + found
		afterCR, searched = data[end] == '\r', 0
		return end + 1, data[start:end], nil
	}
}
