// Command instant is the speed benchmark's agent: a message and two tool calls, after BENCH_SLEEP seconds.
package main

import (
	"context"
	"log"
	"os"
	"time"

	niceeval "niceeval.invalid/sdk"
)

func main() {
	sleep, _ := time.ParseDuration(os.Getenv("BENCH_SLEEP") + "s")
	send := func(_ context.Context, _ *niceeval.AgentContext, in niceeval.Input) (niceeval.Turn, error) {
		time.Sleep(sleep)
		order := map[string]any{"order": 1}
		return niceeval.Turn{Events: []niceeval.Event{
			niceeval.Message{Text: "echo " + in.Text},
			niceeval.ActionCalled{CallID: "c0", Name: "lookup", Input: order},
			niceeval.ActionResult{CallID: "c0", Output: "ok"},
			niceeval.ActionCalled{CallID: "c1", Name: "refund", Input: order},
			niceeval.ActionResult{CallID: "c1", Output: "ok"},
		}}, nil
	}
	if err := niceeval.Serve(context.Background(), niceeval.Agent{Name: "instant", Version: "1", Send: send}); err != nil {
		log.Fatal(err)
	}
}
