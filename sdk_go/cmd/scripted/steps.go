package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	niceeval "niceeval.invalid/sdk"
)

// A step has the fields of every kind of step.
type step struct {
	niceeval.Usage
	Do, Text, Name, Message, ID, Key, URL  string
	Script, Cwd, Input, Path, CoverageNote string
	Retryable, Executable, Outlive, Close  bool
	Bytes, RetryAfterMs                    int
	Seconds                                float64
	Repeat                                 *int
	Event                                  event
	Events                                 []event
	Status                                 niceeval.TurnStatus
	Coverage                               niceeval.Coverage
	Data, Value                            niceeval.JSON
	Items                                  []any
	Steps                                  []step
	Argv                                   []string
	Env, Headers                           map[string]string
}

func (s step) times() int {
	if s.Repeat == nil {
		return 1
	}
	return *s.Repeat
}

type object = map[string]any

// A script is a list of steps being carried out.
type script struct {
	c      *niceeval.AgentContext
	in     niceeval.Input
	values []any
}

func (r *script) add(value any) { r.values = append(r.values, value) }

func perform(ctx context.Context, c *niceeval.AgentContext, in niceeval.Input, steps []step) (turn niceeval.Turn, err error) {
	r := script{c: c, in: in}
	for _, s := range steps {
		if s.Do == "end" {
			turn, err = s.turn()
			break
		}
		if err := r.do(ctx, s); err != nil {
			return turn, err
		}
	}
	if turn.Data == nil && len(r.values) > 0 {
		turn.Data = r.values
	}
	return turn, err
}

func (s step) turn() (niceeval.Turn, error) {
	turn := niceeval.Turn{Status: s.Status, Coverage: s.Coverage, CoverageNote: s.CoverageNote}
	if len(s.Data) > 0 {
		turn.Data = s.Data
	}
	for _, written := range s.Events {
		event, err := written.typed()
		if err != nil {
			return turn, err
		}
		turn.Events = append(turn.Events, event)
	}
	return turn, nil
}

func (r *script) do(ctx context.Context, s step) error {
	c := r.c
	switch s.Do {
	case "emit":
		event, err := s.Event.typed()
		if err != nil {
			return err
		}
		for range s.times() {
			c.Emit(event)
		}
	case "usage":
		c.ReportUsage(s.Usage)
	case "log":
		c.Log(s.Text)
	case "mask":
		c.Mask(s.Text)
	case "attach":
		c.Attach(s.Name, "text/plain", []byte(s.Text))
	case "manifest":
		c.ReportManifest(s.Value)
	case "big":
		c.Emit(niceeval.ActionCalled{CallID: "big", Name: "big"})
		c.Emit(niceeval.ActionResult{CallID: "big", Output: strings.Repeat("x", s.Bytes)})
	case "broken":
		c.Emit(niceeval.Message{Text: "a\xffb"})
	case "sleep":
		select {
		case <-time.After(time.Duration(s.Seconds * float64(time.Second))):
		case <-ctx.Done():
			return ctx.Err()
		}
	case "throw":
		if s.Retryable {
			return niceeval.Retryable(errors.New(s.Message), time.Duration(s.RetryAfterMs)*time.Millisecond)
		}
		return errors.New(s.Message)
	case "context":
		r.add(object{
			"model": orNull(c.Model), "reasoningEffort": orNull(c.ReasoningEffort), "flags": c.Flags, "fixture": c.Fixture,
			"attemptId": c.AttemptID, "experimentId": orNull(c.ExperimentID),
			"suite": orNull(c.Suite), "runId": orNull(c.RunID), "evalId": orNull(c.EvalID),
		})
	case "input":
		r.add(describe(r.in))
	case "history":
		statuses := []niceeval.CallStatus{}
		for _, message := range r.in.History {
			for _, call := range message.ToolCalls {
				statuses = append(statuses, call.Status)
			}
		}
		r.add(object{"messages": r.in.History.ChatMessages(), "statuses": statuses})
	case "telemetry":
		if telemetry, on := c.Telemetry(); on {
			r.add(object{"endpoint": telemetry.Endpoint, "headers": telemetry.Headers})
		} else {
			r.add(nil)
		}
	case "capture":
		c.Session.Capture(s.ID)
	case "commit":
		c.Session.Commit(s.Items...)
	case "set":
		c.Session.State[s.Key] = s.Value
	case "session":
		r.add(object{"id": orNull(c.Session.ID()), "history": append([]any{}, c.Session.History()...), "state": maps.Clone(c.Session.State)})
	case "hold":
		c.Session.Hold(s.Value)
	case "take":
		r.add(c.Session.Take())
	case "then":
		c.Session.Hold(s.Steps)
	case "keep":
		c.Session.Hold(c)
	case "kept":
		_, err := perform(ctx, c.Session.Take().(*niceeval.AgentContext), r.in, s.Steps)
		return err
	case "later":
		background(c).Go(func() {
			time.Sleep(time.Duration(s.Seconds * float64(time.Second)))
			if _, err := perform(context.Background(), c, r.in, s.Steps); err != nil {
				c.Log(err.Error())
			}
		})
	case "counts":
		r.add(snapshot())
	default:
		return r.doInSandbox(ctx, s)
	}
	return nil
}

func describe(in niceeval.Input) object {
	files, responses := []object{}, []object{}
	for _, file := range in.Files {
		files = append(files, object{"name": file.Name, "mimeType": file.MIMEType, "size": len(file.Data), "sha256": digest(file.Data)})
	}
	for _, response := range in.Responses {
		answer := object{"requestId": response.RequestID, "optionId": orNull(response.OptionID), "text": nil}
		if response.OptionID == "" {
			answer["text"] = response.Text
		}
		responses = append(responses, answer)
	}
	return object{"text": in.Text, "files": files, "responses": responses}
}

func digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func orNull(text string) any {
	if text == "" {
		return nil
	}
	return text
}
