package niceeval

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"niceeval.invalid/sdk/internal/pb"
)

// An AgentContext tells the agent about its attempt, and takes its reports. Its methods are safe
// for concurrent use.
//
// They return no errors, so that none can be dropped: a report that cannot be sent, such as
// negative usage or a value that is not JSON, cancels the turn and errors the attempt.
//
// One that is kept past its turn reports to whichever turn of its session is running.
type AgentContext struct {
	AttemptID    string
	ExperimentID string
	Suite        string
	RunID        string
	EvalID       string
	// Model and ReasoningEffort are empty for the agent's own default.
	Model           string
	ReasoningEffort string
	// Flags are the experiment's, a JSON object.
	Flags JSON
	// Fixture is what the eval prepared for this attempt.
	Fixture JSON
	// Session is the turn's conversation. Hooks share one that no turn sees.
	Session *Session
	// Sandbox is never nil. Unless the agent is a sandbox agent, its calls fail with
	// [errors.ErrUnsupported].
	Sandbox *Sandbox

	attempt *attempt
	slot    *turnSlot
}

// Telemetry is what an agent needs to send its traces to the runner.
type Telemetry struct {
	// Endpoint is the OTLP/HTTP traces URL, as the agent can reach it.
	Endpoint string
	// Env is for a process of the agent's: OpenTelemetry's standard variables, the running turn's
	// TRACEPARENT, and what [Tracing.Env] adds.
	Env map[string]string
	// Headers are the running turn's W3C trace context, to forward to the agent.
	Headers map[string]string
}

// Telemetry returns the attempt's tracing settings, and whether tracing is on.
func (c *AgentContext) Telemetry() (Telemetry, bool) {
	endpoint := c.attempt.start.OtlpEndpoint
	if endpoint == "" {
		return Telemetry{}, false
	}
	headers := map[string]string{}
	c.slot.withTurn(func(t *turn) { maps.Copy(headers, t.request.TraceHeaders) })
	env := map[string]string{"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": endpoint, "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL": "http/protobuf"}
	for name, value := range headers {
		env[strings.ToUpper(name)] = value
	}
	maps.Copy(env, c.attempt.traceEnv)
	return Telemetry{Endpoint: endpoint, Env: env, Headers: headers}, true
}

// AttemptContext ends when the attempt's teardown begins. Use it for work that outlives a call.
func (c *AgentContext) AttemptContext() context.Context { return c.attempt.ctx }

// Emit sends events now. After their turn has ended, they still count for the session.
func (c *AgentContext) Emit(events ...Event) {
	for _, event := range events {
		message, err := sendable(event)
		if err != nil {
			c.refuse(err)
			continue
		}
		inTurn := c.slot.withOpenTurn(func(t *turn) {
			t.asked = t.asked || message.GetInputRequested() != nil
			t.put(&pb.SendResponse{Events: []*pb.StreamEvent{message}})
		})
		if !inTurn {
			c.attempt.emit(message, c.slot.key)
		}
	}
}

// ReportUsage reports one request to a model. Report as the work happens, so that a turn that is
// cancelled or breaks is still counted. Outside a turn, as in Setup, it is billed to the attempt.
func (c *AgentContext) ReportUsage(usage Usage) {
	alone, err := plus(nil, usage)
	switch {
	case err != nil:
	case c.attempt.start.Revision < 2:
		if !c.slot.withOpenTurn(func(t *turn) { err = t.sumUsage(usage) }) {
			c.attempt.postpone(func(next *AgentContext) { next.ReportUsage(usage) })
		}
	case !c.slot.withOpenTurn(func(t *turn) { t.put(&pb.SendResponse{AddedUsage: alone}) }):
		c.attempt.spend(alone[0], c.slot.key)
	}
	if err != nil {
		c.refuse(err)
	}
}

// Attach stores a file with the attempt, such as the raw transcript. Data under one name is
// joined. Outside a turn, it goes with the attempt's next.
func (c *AgentContext) Attach(name, mimeType string, data []byte) {
	data = bytes.Clone(data)
	inTurn := c.slot.withOpenTurn(func(t *turn) {
		for _, piece := range pieces(data) {
			t.put(repaired(&pb.SendResponse{Artifacts: []*pb.Attachment{{Name: name, MimeType: mimeType, Data: piece}}}))
		}
	})
	if !inTurn {
		c.attempt.postpone(func(next *AgentContext) { next.Attach(name, mimeType, data) })
	}
}

// Log adds a line to the attempt's log. It is cut at 1 MiB.
func (c *AgentContext) Log(text string) {
	text = cut(text)
	if !c.slot.withOpenTurn(func(t *turn) { t.put(repaired(&pb.SendResponse{Logs: []string{text}})) }) {
		c.attempt.log(text)
	}
}

// Logf is Log with [fmt.Sprintf]'s formatting.
func (c *AgentContext) Logf(format string, args ...any) { c.Log(fmt.Sprintf(format, args...)) }

// Mask has the runner hide a secret in all that it stores or prints. Call it before the first use.
func (c *AgentContext) Mask(secret string) {
	if c.attempt.secrets.add(secret) {
		c.attempt.lease.write(&pb.SetupResponse{Kind: &pb.SetupResponse_Secret{Secret: secret}})
	}
}

// ReportManifest says, during Setup, what was installed: skills, plugins, MCP servers.
func (c *AgentContext) ReportManifest(manifest any) {
	text, err := encode(manifest)
	if err == nil {
		err = c.attempt.setManifest(text)
	}
	if err != nil {
		c.refuse(fmt.Errorf("cannot report the manifest: %w", err))
	}
}

// refuse errors the running turn, or else whatever the attempt does next.
func (c *AgentContext) refuse(err error) {
	err = locate(err)
	if !c.slot.withTurn(func(t *turn) { t.refuse(err) }) {
		c.attempt.refuse(err)
	}
}

// pieces splits data for the wire. Empty data is one empty piece.
func pieces(data []byte) [][]byte {
	if len(data) == 0 {
		return [][]byte{nil}
	}
	return slices.Collect(slices.Chunk(data, maxPiece))
}
