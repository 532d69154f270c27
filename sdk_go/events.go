package niceeval

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"niceeval.invalid/sdk/internal/pb"
)

// An Event is one thing that the agent did: a [Message], [ActionCalled], [ActionResult],
// [SubagentCalled], [SubagentCompleted], [InputRequested], [Thinking], [Compaction] or
// [AgentError]. A field of type any is sent as JSON, and nil means absent.
type Event interface {
	wire() (*pb.StreamEvent, error)
}

// A Role says who wrote a message. The zero value is the assistant.
type Role string

// The roles.
const (
	RoleAssistant Role = "assistant"
	RoleUser      Role = "user"
	// RoleSystem occurs only in a [History].
	RoleSystem Role = "system"
)

// A Tool is a canonical tool, for assertions that hold across agents.
type Tool string

// The canonical tools.
const (
	ToolUnknown   Tool = ""
	ToolFileRead  Tool = "file_read"
	ToolFileWrite Tool = "file_write"
	ToolFileEdit  Tool = "file_edit"
	ToolShell     Tool = "shell"
	ToolWebFetch  Tool = "web_fetch"
	ToolWebSearch Tool = "web_search"
	ToolGlob      Tool = "glob"
	ToolGrep      Tool = "grep"
	ToolListDir   Tool = "list_dir"
	ToolAgentTask Tool = "agent_task"
	ToolLoadSkill Tool = "load_skill"
)

// A CallStatus says how a call ended. The zero value is completed.
type CallStatus string

// The ways for a call to end.
const (
	CallCompleted CallStatus = "completed"
	CallFailed    CallStatus = "failed"
	// CallRejected means that a person or a policy said no; the tool did not break.
	CallRejected CallStatus = "rejected"
)

// A Message is a whole piece of text. [Deltas] makes one from token deltas.
type Message struct {
	Role Role
	Text string
}

// ActionCalled is a call of a tool.
type ActionCalled struct {
	// CallID pairs the call with its result, which may come in a later turn of the session.
	CallID string
	// Name is the agent's own name for the tool.
	Name  string
	Tool  Tool
	Input any
	// Targets are what the call acts on: paths, the command line, the URL or the skill.
	Targets []string
}

// ActionResult is the end of a tool's call.
type ActionResult struct {
	CallID string
	Status CallStatus
	Output any
	// Code is a command's exit code or a fetch's HTTP status.
	Code *int
}

// SubagentCalled is a delegation. One made through a tool also has that tool's [ActionCalled].
type SubagentCalled struct {
	CallID    string
	Name      string
	RemoteURL string
}

// SubagentCompleted is the end of a delegation.
type SubagentCompleted struct {
	CallID string
	Status CallStatus
	Output any
}

// InputRequested is one question for a person.
type InputRequested struct {
	// ID is required: the answer names it.
	ID      string
	Prompt  string
	Display string
	// Action and Input are the tool that waits, and its input.
	Action  string
	Input   any
	Options []InputOption
}

// An InputOption is one answer on offer.
type InputOption struct {
	ID    string
	Label string
}

// Thinking is the agent's reasoning.
type Thinking struct{ Text string }

// Compaction says that the agent shortened its context.
type Compaction struct{ Reason string }

// AgentError is an error that the agent met. It does not end the turn.
type AgentError struct{ Message string }

// Inside marks an event as having happened inside a subagent's call.
func Inside(parentCallID string, event Event) Event {
	return amended{event, func(e *pb.StreamEvent) { e.ParentCallId = parentCallID }}
}

// At gives an event its own time, in place of the time that the runner receives it.
func At(when time.Time, event Event) Event {
	if when.IsZero() {
		return event
	}
	return amended{event, func(e *pb.StreamEvent) { e.TimeUs = when.UnixMicro() }}
}

type amended struct {
	event Event
	amend func(*pb.StreamEvent)
}

func (e amended) wire() (*pb.StreamEvent, error) {
	event, err := wireEvent(e.event)
	if err == nil {
		e.amend(event)
	}
	return event, err
}

func (e Message) wire() (*pb.StreamEvent, error) {
	role, err := enum(pb.Role_value, "ROLE", e.Role, pb.Role_ROLE_ASSISTANT)
	if role == pb.Role_ROLE_SYSTEM {
		err = errors.New("a Message is the assistant's or the user's; only a History has system messages")
	}
	return &pb.StreamEvent{Kind: &pb.StreamEvent_Message{Message: &pb.ChatMessage{Role: role, Text: e.Text}}}, err
}

func (e ActionCalled) wire() (*pb.StreamEvent, error) {
	tool, toolErr := enum(pb.Tool_value, "TOOL", e.Tool, pb.Tool_TOOL_UNSPECIFIED)
	input, err := encode(e.Input)
	call := &pb.ActionCalled{CallId: e.CallID, Name: e.Name, Tool: tool, InputJson: input, Targets: slices.Clone(e.Targets)}
	return &pb.StreamEvent{Kind: &pb.StreamEvent_ActionCalled{ActionCalled: call}}, errors.Join(toolErr, err)
}

func (e ActionResult) wire() (*pb.StreamEvent, error) {
	status, output, err := outcome(e.Status, e.Output)
	result := &pb.ActionResult{CallId: e.CallID, Status: status, OutputJson: output}
	if e.Code != nil {
		result.Code = new(int32(*e.Code))
	}
	return &pb.StreamEvent{Kind: &pb.StreamEvent_ActionResult{ActionResult: result}}, err
}

func (e SubagentCalled) wire() (*pb.StreamEvent, error) {
	call := &pb.SubagentCalled{CallId: e.CallID, Name: e.Name, RemoteUrl: e.RemoteURL}
	return &pb.StreamEvent{Kind: &pb.StreamEvent_SubagentCalled{SubagentCalled: call}}, nil
}

func (e SubagentCompleted) wire() (*pb.StreamEvent, error) {
	status, output, err := outcome(e.Status, e.Output)
	result := &pb.SubagentCompleted{CallId: e.CallID, Status: status, OutputJson: output}
	return &pb.StreamEvent{Kind: &pb.StreamEvent_SubagentCompleted{SubagentCompleted: result}}, err
}

func (e InputRequested) wire() (*pb.StreamEvent, error) {
	if e.ID == "" {
		return nil, errors.New("it has no ID, so no answer could name it")
	}
	input, err := encode(e.Input)
	request := &pb.InputRequested{Id: e.ID, Prompt: e.Prompt, Display: e.Display, Action: e.Action, InputJson: input}
	for _, option := range e.Options {
		request.Options = append(request.Options, &pb.InputOption{Id: option.ID, Label: option.Label})
	}
	return &pb.StreamEvent{Kind: &pb.StreamEvent_InputRequested{InputRequested: request}}, err
}

func (e Thinking) wire() (*pb.StreamEvent, error) {
	return &pb.StreamEvent{Kind: &pb.StreamEvent_Thinking{Thinking: &pb.Thinking{Text: e.Text}}}, nil
}

func (e Compaction) wire() (*pb.StreamEvent, error) {
	return &pb.StreamEvent{Kind: &pb.StreamEvent_Compaction{Compaction: &pb.Compaction{Reason: e.Reason}}}, nil
}

func (e AgentError) wire() (*pb.StreamEvent, error) {
	return &pb.StreamEvent{Kind: &pb.StreamEvent_Error{Error: &pb.AgentError{Message: e.Message}}}, nil
}

func outcome(status CallStatus, output any) (pb.CallStatus, string, error) {
	number, statusErr := enum(pb.CallStatus_value, "CALL_STATUS", status, pb.CallStatus_CALL_STATUS_COMPLETED)
	text, err := encode(output)
	return number, text, errors.Join(statusErr, err)
}

func wireEvent(event Event) (*pb.StreamEvent, error) {
	if event == nil {
		return nil, errors.New("it is nil")
	}
	return event.wire()
}

// sendable gives an event's wire form, or the reason that it has none.
func sendable(event Event) (*pb.StreamEvent, error) {
	message, err := wireEvent(event)
	if err == nil {
		err = checkSize(repaired(message))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot send an event (%T): %w", event, err)
	}
	return message, nil
}
