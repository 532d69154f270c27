package niceeval

import (
	"cmp"
	"encoding/json"

	"niceeval.invalid/sdk/internal/pb"
)

// History is the earlier messages that an eval started a session from, oldest first.
type History []HistoryMessage

// A HistoryMessage is an earlier message of the conversation.
type HistoryMessage struct {
	// Role is [RoleSystem], [RoleUser] or [RoleAssistant].
	Role Role
	// Text may be empty if there are calls.
	Text string
	// ToolCalls are the calls that the assistant made after Text.
	ToolCalls []HistoryCall
}

// A HistoryCall is an earlier tool call, together with its result.
type HistoryCall struct {
	// CallID is never empty, and is unique within the history.
	CallID string
	Name   string
	// Input is empty if the arguments are unknown, and Output if the tool returned nothing.
	Input, Output JSON
	Status        CallStatus
}

// A ChatMessage marshals as a message of OpenAI's Chat Completions API.
type ChatMessage struct {
	Role string `json:"role"`
	// Content is nil for an assistant's message that has only calls.
	Content    *string        `json:"content"`
	ToolCalls  []ChatToolCall `json:"tool_calls,omitempty"`
	ToolCallID string         `json:"tool_call_id,omitempty"`
}

// A ChatToolCall marshals as a tool call of OpenAI's Chat Completions API.
type ChatToolCall struct {
	ID       string       `json:"id"`
	Type     string       `json:"type"`
	Function ChatFunction `json:"function"`
}

// A ChatFunction is the tool that a [ChatToolCall] calls, with its arguments as JSON text.
type ChatFunction struct {
	Name      string `json:"name"`
	Arguments string `json:"arguments"`
}

// ChatMessages returns the history as the messages of OpenAI's Chat Completions API. Each call's
// result follows its message, as a "tool" message. That format has no place for a call's status.
func (h History) ChatMessages() []ChatMessage {
	messages := []ChatMessage{}
	for _, earlier := range h {
		message := ChatMessage{Role: string(earlier.Role)}
		if earlier.Text != "" || len(earlier.ToolCalls) == 0 {
			message.Content = new(earlier.Text)
		}
		var results []ChatMessage
		for _, call := range earlier.ToolCalls {
			function := ChatFunction{Name: call.Name, Arguments: cmp.Or(asText(call.Input), "{}")}
			message.ToolCalls = append(message.ToolCalls, ChatToolCall{ID: call.CallID, Type: "function", Function: function})
			results = append(results, ChatMessage{Role: "tool", Content: new(asText(call.Output)), ToolCallID: call.CallID})
		}
		messages = append(append(messages, message), results...)
	}
	return messages
}

// asText gives a string's own text, nothing for null, and any other value's JSON text.
func asText(value JSON) (text string) {
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}

var (
	historyRoles    = map[pb.Role]Role{pb.Role_ROLE_SYSTEM: RoleSystem, pb.Role_ROLE_USER: RoleUser}
	historyStatuses = map[pb.CallStatus]CallStatus{pb.CallStatus_CALL_STATUS_FAILED: CallFailed, pb.CallStatus_CALL_STATUS_REJECTED: CallRejected}
)

func history(sent []*pb.HistoryMessage) (h History) {
	for _, earlier := range sent {
		message := HistoryMessage{Role: cmp.Or(historyRoles[earlier.Role], RoleAssistant), Text: earlier.Text}
		for _, call := range earlier.ToolCalls {
			message.ToolCalls = append(message.ToolCalls, HistoryCall{
				CallID: call.CallId, Name: call.Name, Input: JSON(call.InputJson), Output: JSON(call.OutputJson),
				Status: cmp.Or(historyStatuses[call.Status], CallCompleted),
			})
		}
		h = append(h, message)
	}
	return h
}
