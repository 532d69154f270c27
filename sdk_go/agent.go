// Package niceeval puts an agent behind the gRPC contract that the niceeval runner speaks.
//
// Describe the agent with an [Agent] and pass it to [Serve]. The package owns the server,
// authentication, leases, sessions, cancellation and the sandbox client.
package niceeval

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"niceeval.invalid/sdk/internal/pb"
)

// revision is the revision of the contract that this package implements.
const revision = 2

// An Agent says how to drive one agent. Name and Send are required. Its functions are called from
// many goroutines at once. An error or a panic in one of them errors that attempt and no other.
type Agent struct {
	Name string
	// Version must change whenever the agent's behaviour may have. Results are never reused
	// across versions, nor when it is empty.
	Version string
	// Sandbox makes this a sandbox agent: the runner prepares a [Sandbox] for each attempt.
	Sandbox bool
	// MaxConcurrency is how many attempts may be open at once, over all runners. 0 is no limit.
	MaxConcurrency int
	// Tracing is set when the agent exports OpenTelemetry traces.
	Tracing *Tracing
	// AcceptsHistory says that Send continues from [Input.History]. Without it, an eval that starts
	// a session from earlier messages is errored.
	AcceptsHistory bool

	// Setup prepares an attempt. A cleanup that it returns runs once, even beside an error.
	Setup func(ctx context.Context, c *AgentContext) (cleanup Hook, err error)
	// Send runs one turn.
	Send SendFunc
	// Teardown runs once for each attempt, after the cleanup, however the attempt ended.
	Teardown Hook
}

// A SendFunc runs one turn. Its ctx ends when the turn is cancelled, and when it returns.
type SendFunc func(ctx context.Context, c *AgentContext, in Input) (Turn, error)

// A Hook runs outside any turn.
type Hook func(ctx context.Context, c *AgentContext) error

// Tracing says how the agent's traces reach the runner. A failure of Env or Configure is logged,
// and the attempt goes on.
type Tracing struct {
	// Env gives any variables that the agent needs beyond the standard ones; see [Telemetry].
	Env func(endpoint string) map[string]string
	// Configure runs after Setup when tracing is on, for an agent that wants a file written.
	Configure Hook
	// SpanRules map native spans onto the GenAI conventions. The first match wins.
	SpanRules []SpanRule
	// SharedReceiver asks for one receiver for the whole run, as a long-lived service needs.
	SharedReceiver bool
}

// A SpanRule gives the spans that it matches a gen_ai.operation.name.
type SpanRule struct {
	// Name is a glob over the span's name.
	Name string
	// HasAttributes are attributes that the span must also have.
	HasAttributes []string
	Operation     string
	// CopyAttributes maps a canonical attribute to the native one that it is copied from.
	CopyAttributes map[string]string
}

func (a *Agent) validate() error {
	switch {
	case a.Name == "":
		return errors.New("niceeval: the Agent has no Name")
	case a.Send == nil:
		return fmt.Errorf("niceeval: agent %q has no Send function", a.Name)
	case a.MaxConcurrency < 0 || a.MaxConcurrency > math.MaxInt32:
		return fmt.Errorf("niceeval: agent %q has a MaxConcurrency of %d; use 0 for no limit", a.Name, a.MaxConcurrency)
	}
	return nil
}

// features names the optional parts of the contract that the agent has.
func (a *Agent) features() (names []string) {
	if a.AcceptsHistory {
		names = append(names, "history")
	}
	return names
}

func (a *Agent) describe() *pb.DescribeResponse {
	description := &pb.DescribeResponse{
		Name:           a.Name,
		Version:        a.Version,
		Kind:           pb.AgentKind_AGENT_KIND_REMOTE,
		MaxConcurrency: uint32(a.MaxConcurrency),
		Revision:       revision,
		Features:       a.features(),
	}
	if a.Sandbox {
		description.Kind = pb.AgentKind_AGENT_KIND_SANDBOX
	}
	if a.Tracing != nil {
		description.Tracing = &pb.Tracing{SharedReceiver: a.Tracing.SharedReceiver}
		for _, rule := range a.Tracing.SpanRules {
			description.Tracing.SpanRules = append(description.Tracing.SpanRules, &pb.SpanRule{
				Name:           rule.Name,
				HasAttributes:  slices.Clone(rule.HasAttributes),
				Operation:      rule.Operation,
				CopyAttributes: maps.Clone(rule.CopyAttributes),
			})
		}
	}
	return repaired(description)
}
