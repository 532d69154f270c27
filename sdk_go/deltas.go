package niceeval

import (
	"encoding/json"
	"strings"
)

// Deltas joins the fragments of a streamed reply into whole events. The zero value is ready to use.
type Deltas struct {
	parts    []*part
	calls    map[string]*part
	lastCall *part
}

type partKind int

const (
	textPart partKind = iota
	thinkingPart
	callPart
)

type part struct {
	kind     partKind
	id, name string
	text     strings.Builder
}

// Text adds to the assistant's message, or begins one if something else came in between.
func (d *Deltas) Text(delta string) { d.extend(textPart, delta) }

// Thinking is Text for the agent's reasoning.
func (d *Deltas) Thinking(delta string) { d.extend(thinkingPart, delta) }

// Call adds to the JSON input of a tool's call. Calls may interleave. An empty callID means the
// call that was last added to, and the name need only be given once.
func (d *Deltas) Call(callID, name, inputDelta string) {
	call := d.calls[callID]
	if callID == "" {
		call = d.lastCall
	}
	if call == nil {
		if d.calls == nil {
			d.calls = map[string]*part{}
		}
		call = &part{kind: callPart, id: callID}
		d.parts, d.calls[callID] = append(d.parts, call), call
	}
	if name != "" {
		call.name = name
	}
	call.text.WriteString(inputDelta)
	d.lastCall = call
}

// Flush returns the events so far, in the order that they began, and starts afresh. A call's input
// that is not JSON, as when the stream broke off, is kept as a string.
func (d *Deltas) Flush() []Event {
	var events []Event
	for _, p := range d.parts {
		text := p.text.String()
		switch {
		case p.kind == textPart:
			events = append(events, Message{Text: text})
		case p.kind == thinkingPart:
			events = append(events, Thinking{Text: text})
		case text == "" || json.Valid([]byte(text)):
			events = append(events, ActionCalled{CallID: p.id, Name: p.name, Input: JSON(text)})
		default:
			events = append(events, ActionCalled{CallID: p.id, Name: p.name, Input: text})
		}
	}
	*d = Deltas{}
	return events
}

func (d *Deltas) extend(kind partKind, delta string) {
	if delta == "" {
		return
	}
	if len(d.parts) == 0 || d.parts[len(d.parts)-1].kind != kind {
		d.parts = append(d.parts, &part{kind: kind})
	}
	d.parts[len(d.parts)-1].text.WriteString(delta)
}
