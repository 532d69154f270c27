package main

import (
	"fmt"

	niceeval "niceeval.invalid/sdk"
)

// An event is written as in events.json.
type event struct {
	Type, ParentCallID, CallID, Name, Text, RemoteURL, Reason, Message string

	Role          niceeval.Role
	Tool          niceeval.Tool
	Status        niceeval.CallStatus
	Input, Output niceeval.JSON
	Targets       []string
	Code          *int
	Request       struct {
		niceeval.InputRequested
		Input niceeval.JSON
	}
}

func (e event) typed() (niceeval.Event, error) {
	var typed niceeval.Event
	switch e.Type {
	case "message":
		typed = niceeval.Message{Role: e.Role, Text: e.Text}
	case "action.called":
		if e.Tool == "unknown" {
			e.Tool = niceeval.ToolUnknown
		}
		typed = niceeval.ActionCalled{CallID: e.CallID, Name: e.Name, Tool: e.Tool, Input: e.Input, Targets: e.Targets}
	case "action.result":
		typed = niceeval.ActionResult{CallID: e.CallID, Status: e.Status, Output: e.Output, Code: e.Code}
	case "subagent.called":
		typed = niceeval.SubagentCalled{CallID: e.CallID, Name: e.Name, RemoteURL: e.RemoteURL}
	case "subagent.completed":
		typed = niceeval.SubagentCompleted{CallID: e.CallID, Status: e.Status, Output: e.Output}
	case "input.requested":
		request := e.Request.InputRequested
		request.Input = e.Request.Input
		typed = request
	case "thinking":
		typed = niceeval.Thinking{Text: e.Text}
	case "compaction":
		typed = niceeval.Compaction{Reason: e.Reason}
	case "error":
		typed = niceeval.AgentError{Message: e.Message}
	default:
		return nil, fmt.Errorf("unknown event type %q", e.Type)
	}
	return niceeval.Inside(e.ParentCallID, typed), nil
}
