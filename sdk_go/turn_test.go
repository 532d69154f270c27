package niceeval

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"niceeval.invalid/sdk/internal/pb"
)

type explosive struct{}

func (explosive) MarshalJSON() ([]byte, error) { panic("in MarshalJSON") }

func TestAMistakeErrorsOnlyItsTurn(t *testing.T) {
	mistakes := map[string]func(c *AgentContext) Turn{
		"panic: boom":          func(*AgentContext) Turn { panic("boom") },
		"Goexit":               func(*AgentContext) Turn { runtime.Goexit(); return Turn{} },
		"in MarshalJSON":       func(*AgentContext) Turn { return Turn{Data: explosive{}} },
		"unsupported type":     func(c *AgentContext) Turn { c.Emit(ActionResult{Output: func() {}}); return Turn{} },
		"invalid character":    func(*AgentContext) Turn { return Turn{Data: JSON("{oops")} },
		"it is nil":            func(*AgentContext) Turn { return Turn{Events: []Event{Inside("a", nil)}} },
		"has no ID":            func(c *AgentContext) Turn { c.Emit(InputRequested{}); return Turn{} },
		`"bash" is not a`:      func(c *AgentContext) Turn { c.Emit(ActionCalled{Tool: "bash"}); return Turn{} },
		"asked nothing":        func(*AgentContext) Turn { return Turn{Status: TurnWaiting} },
		"only the runner":      func(*AgentContext) Turn { return Turn{Status: "cancelled"} },
		"must not be negative": func(c *AgentContext) Turn { c.ReportUsage(Usage{InputTokens: new(-1)}); return Turn{} },
		"CostUSD is NaN":       func(c *AgentContext) Turn { c.ReportUsage(Usage{CostUSD: new(math.NaN())}); return Turn{} },
		"out of range":         func(c *AgentContext) Turn { c.ReportUsage(Usage{Requests: new(1 << 40)}); return Turn{} },
		"setup is over":        func(c *AgentContext) Turn { c.ReportManifest(1); return Turn{} },
		"holds 64 MiB":         func(c *AgentContext) Turn { c.Emit(Message{Text: strings.Repeat("x", maxMessage)}); return Turn{} },
	}
	r := open(t, Agent{Send: func(_ context.Context, c *AgentContext, in Input) (Turn, error) {
		c.Emit(Message{Text: "kept"})
		if mistake := mistakes[in.Text]; mistake != nil {
			return mistake(c), nil
		}
		return Turn{}, nil
	}})
	for want := range mistakes {
		turn := r.send(want)
		contains(t, turn.Failure.GetMessage(), want)
		equal(t, texts(turn), "kept")
	}
	contains(t, r.send("panic: boom").Failure.Stack, "turn_test.go")
	equal(t, r.send("").End.GetStatus(), pb.TurnStatus_TURN_STATUS_COMPLETED)
}

func TestAWrappedRetryableErrorKeepsItsEvents(t *testing.T) {
	turn := open(t, Agent{Send: func(context.Context, *AgentContext, Input) (Turn, error) {
		return Turn{Events: []Event{Message{Text: "so far"}}}, fmt.Errorf("chat: %w", Retryable(errors.New("429"), 2*time.Second))
	}}).send("")
	equal(t, texts(turn), "so far")
	equal(t, turn.Failure.Message, "chat: 429")
	equal(t, turn.Failure.Retryable, true)
	equal(t, turn.Failure.RetryAfterMs, 2000)
	contains(t, turn.Failure.Stack, "turn_test.go")
}

func TestGoroutinesShareATurn(t *testing.T) {
	turn := open(t, doing(func(_ context.Context, c *AgentContext) {
		var all sync.WaitGroup
		for range 20 {
			all.Go(func() {
				for range 50 {
					c.Emit(Thinking{})
					c.ReportUsage(Usage{OutputTokens: new(1)})
				}
			})
		}
		all.Wait()
	})).send("")
	equal(t, len(turn.Events), 1000)
	equal(t, turn.Usage[0].GetOutputTokens(), 1000)
	equal(t, turn.Usage[0].InputTokens, nil)
}

func TestValuesArriveAsWritten(t *testing.T) {
	targets := []string{"a\xff"}
	turn := open(t, doing(func(_ context.Context, c *AgentContext) {
		c.Emit(
			ActionCalled{Input: map[string]any{"n": uint64(math.MaxUint64), "s": "<b>"}, Targets: targets},
			ActionCalled{Input: json.RawMessage(nil)},
			At(time.UnixMicro(7), Inside("parent", ActionCalled{Input: JSON("null")})),
		)
	})).send("")
	equal(t, turn.Events[0].GetActionCalled().InputJson, `{"n":18446744073709551615,"s":"<b>"}`)
	equal(t, turn.Events[0].GetActionCalled().Targets[0], "a\uFFFD")
	equal(t, targets[0], "a\xff")
	equal(t, turn.Events[1].GetActionCalled().InputJson, "")
	equal(t, turn.Events[2].GetActionCalled().InputJson, "null")
	equal(t, turn.Events[2].TimeUs, 7)
	equal(t, turn.Events[2].ParentCallId, "parent")
}

func TestAnAttachmentMayBeBiggerThanAMessage(t *testing.T) {
	turn := open(t, doing(func(_ context.Context, c *AgentContext) { c.Attach("raw", "", make([]byte, maxMessage+1)) })).send("")
	size := 0
	for _, part := range turn.Artifacts {
		size += len(part.Data)
	}
	equal(t, size, maxMessage+1)
}

func TestWhatSetupSpentGoesWithTheFirstTurn(t *testing.T) {
	agent := doing(func(context.Context, *AgentContext) {})
	agent.Setup = func(_ context.Context, c *AgentContext) (Hook, error) {
		c.ReportUsage(Usage{CostUSD: new(0.5)})
		c.Attach("install.log", "text/plain", []byte("ok"))
		return nil, nil
	}
	r := open(t, agent)
	turn := r.send("")
	equal(t, turn.Usage[0].GetCostUsd(), 0.5)
	equal(t, turn.Artifacts[0].Name, "install.log")
	equal(t, len(r.send("").Usage), 0)
}

func TestEveryStreamIsToldOfASecret(t *testing.T) {
	agent := doing(func(_ context.Context, c *AgentContext) { c.Mask("hunter2") })
	agent.Teardown = func(_ context.Context, c *AgentContext) error { c.Log("hunter2 "); return errors.New("hunter2") }
	r := open(t, agent)
	equal(t, fmt.Sprint(r.send("").Secrets, r.send("").Secrets), "[hunter2] [hunter2]")
	equal(t, r.teardown(), "*** ***")
}

func TestBrokenTracingIsOnlyLogged(t *testing.T) {
	var telemetry Telemetry
	agent := doing(func(_ context.Context, c *AgentContext) { telemetry, _ = c.Telemetry() })
	agent.Tracing = &Tracing{
		Env:       func(endpoint string) map[string]string { return map[string]string{"OWN": endpoint} },
		Configure: func(context.Context, *AgentContext) error { panic("no disk") },
	}
	r := openOn(t, dial(t, listening(t, agent)), &pb.AttemptStart{OtlpEndpoint: "url"})
	contains(t, r.logs[0], "no disk")
	gather(must(r.client.Send(t.Context(), &pb.SendRequest{AttemptId: r.id, TraceHeaders: map[string]string{"traceparent": "00-1"}})))
	equal(t, fmt.Sprint(telemetry.Env),
		"map[OTEL_EXPORTER_OTLP_TRACES_ENDPOINT:url OTEL_EXPORTER_OTLP_TRACES_PROTOCOL:http/protobuf OWN:url TRACEPARENT:00-1]")
}
