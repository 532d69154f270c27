// Turns the support app's HTTP and server-sent events into niceeval's turns and events.
package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"

	niceeval "niceeval.invalid/sdk"
)

var app = cmp.Or(os.Getenv("SUPPORT_URL"), "http://127.0.0.1:8400")

// A frame is any of the things that the app streams.
type frame struct {
	Type, ID, Name, Delta, Question string
	Arguments, Result               json.RawMessage
	Input, Output                   int
}

func post(ctx context.Context, path string, body map[string]any) (io.ReadCloser, error) {
	data, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, app+path, bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode >= 300 {
		response.Body.Close()
		return nil, fmt.Errorf("the app answered %s with %s", path, response.Status)
	}
	return response.Body, nil
}

// approval stops for a person, and passes the decision on to the app.
func approval(ctx context.Context, f frame, ask niceeval.Ask) error {
	answer, err := ask(niceeval.InputRequested{
		ID: f.ID, Prompt: f.Question, Action: f.Name, Input: f.Arguments,
		Options: []niceeval.InputOption{{ID: "approve"}, {ID: "deny"}},
	})
	if err != nil {
		return err
	}
	body, err := post(ctx, "/approvals/"+f.ID, map[string]any{"approved": answer.Responses[0].OptionID == "approve"})
	if err != nil {
		return err
	}
	return body.Close()
}

// chat reads one stream to its end, which takes two turns if it meets an approval.
func chat(ctx context.Context, c *niceeval.AgentContext, in niceeval.Input, ask niceeval.Ask) (niceeval.Turn, error) {
	var fixture, flags map[string]any
	if err := errors.Join(c.Fixture.Decode(&fixture), c.Flags.Decode(&flags)); err != nil {
		return niceeval.Turn{}, err
	}
	body, err := post(ctx, "/chat", map[string]any{
		"text":          in.Text,
		"conversation":  c.Session.ID(),
		"database":      fixture["database"],
		"skip_approval": flags["skip_approval"],
	})
	if err != nil {
		return niceeval.Turn{}, err
	}
	defer body.Close()

	var text niceeval.Deltas
	for event, err := range niceeval.ReadSSE(body) {
		var f frame
		if err == nil {
			err = json.Unmarshal([]byte(event.Data), &f)
		}
		if err != nil {
			return niceeval.Turn{}, err
		}
		switch f.Type {
		case "conversation":
			c.Session.Capture(f.ID)
		case "text":
			text.Text(f.Delta)
		case "usage":
			c.ReportUsage(niceeval.Usage{InputTokens: &f.Input, OutputTokens: &f.Output, Requests: new(1)})
		case "tool_call":
			c.Emit(niceeval.ActionCalled{CallID: f.ID, Name: f.Name, Input: f.Arguments})
		case "tool_result":
			c.Emit(niceeval.ActionResult{CallID: f.ID, Output: f.Result})
		case "tool_denied":
			c.Emit(niceeval.ActionResult{CallID: f.ID, Status: niceeval.CallRejected})
		case "approval":
			if err := approval(ctx, f, ask); err != nil {
				return niceeval.Turn{}, err
			}
		case "done":
			return niceeval.Turn{Events: text.Flush()}, nil
		default:
			// Skipping it would make the claim of complete coverage false.
			return niceeval.Turn{}, fmt.Errorf("the app sent a frame of the unknown type %q", f.Type)
		}
	}
	return niceeval.Turn{}, errors.New("the app's stream ended before its turn did")
}

// send vouches for every turn, the waiting ones too, since chat skips no frame.
func send(ctx context.Context, c *niceeval.AgentContext, in niceeval.Input) (niceeval.Turn, error) {
	turn, err := niceeval.Drive(chat)(ctx, c, in)
	turn.Coverage = niceeval.CoverageComplete
	return turn, err
}

func main() {
	agent := niceeval.Agent{Name: "support", Version: "1", Send: send}
	if err := niceeval.Serve(context.Background(), agent); err != nil {
		log.Fatal(err)
	}
}
