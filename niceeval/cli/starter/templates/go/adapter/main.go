// Puts an agent behind niceeval. The body of send is a stand-in: call your own agent there.
package main

import (
	"context"
	"log"
	"regexp"

	niceeval "niceeval.invalid/sdk"
)

var question = regexp.MustCompile(`weather in (\pL+)`)

func send(ctx context.Context, c *niceeval.AgentContext, in niceeval.Input) (niceeval.Turn, error) {
	place := question.FindStringSubmatch(in.Text)
	if place == nil {
		c.Emit(niceeval.Message{Text: "Ask me about the weather in a city."})
		return niceeval.Turn{}, nil
	}

	// Report what the agent does as it happens. Evals assert on these events.
	c.Emit(niceeval.ActionCalled{CallID: "call-1", Name: "get_weather", Input: map[string]any{"city": place[1]}})
	c.Emit(niceeval.ActionResult{CallID: "call-1", Output: map[string]any{"celsius": 21}})

	// With a real model, add c.ReportUsage(niceeval.Usage{InputTokens: ..., OutputTokens: ...}).
	c.Emit(niceeval.Message{Text: "It is 21 °C in " + place[1] + "."})
	return niceeval.Turn{}, nil
}

func main() {
	// Change the version whenever the agent's behaviour may have changed.
	agent := niceeval.Agent{Name: "my-agent", Version: "1", Send: send}
	if err := niceeval.Serve(context.Background(), agent); err != nil {
		log.Fatal(err)
	}
}
