// Command scripted is the agent that `niceeval conformance --scripted` drives: it reads each turn's
// text as steps, and carries them out through the SDK. See docs/scripted-agent.md.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"log"
	"maps"
	"os"
	"strconv"
	"strings"
	"sync"

	niceeval "niceeval.invalid/sdk"
)

func main() {
	limit, err := strconv.Atoi(cmp.Or(os.Getenv("SCRIPTED_MAX_CONCURRENCY"), "0"))
	if err != nil {
		log.Fatal("SCRIPTED_MAX_CONCURRENCY: ", err)
	}
	agent := niceeval.Agent{
		Name:           "scripted",
		Version:        "1",
		Sandbox:        os.Getenv("SCRIPTED_KIND") == "sandbox",
		MaxConcurrency: limit,
		AcceptsHistory: os.Getenv("SCRIPTED_HISTORY") != "off",
		Setup:          setup,
		Send:           send,
		Teardown:       teardown,
	}
	if mode := os.Getenv("SCRIPTED_TRACING"); mode != "" {
		agent.Tracing = &niceeval.Tracing{
			SharedReceiver: mode == "shared",
			SpanRules:      []niceeval.SpanRule{{Name: "native.*", Operation: "chat"}},
		}
	}
	if err := niceeval.Serve(context.Background(), agent); err != nil {
		log.Fatal(err)
	}
}

type flags struct {
	Count           bool
	Setup, Teardown []step
}

// tally is what the counts step reports.
type tally struct {
	Open      int            `json:"open"`
	Cleanups  map[string]int `json:"cleanups"`
	Teardowns map[string]int `json:"teardowns"`
}

var (
	mu     sync.Mutex
	counts = tally{Cleanups: map[string]int{}, Teardowns: map[string]int{}}
	// processes holds each attempt's spawned process, by attempt id.
	processes sync.Map
	// tasks holds a WaitGroup for each attempt's later steps, by attempt id.
	tasks sync.Map
)

func background(c *niceeval.AgentContext) *sync.WaitGroup {
	group, _ := tasks.LoadOrStore(c.AttemptID, &sync.WaitGroup{})
	return group.(*sync.WaitGroup)
}

func count(change func()) {
	mu.Lock()
	defer mu.Unlock()
	change()
}

func snapshot() (now tally) {
	count(func() { now = tally{counts.Open, maps.Clone(counts.Cleanups), maps.Clone(counts.Teardowns)} })
	return now
}

func setup(ctx context.Context, c *niceeval.AgentContext) (niceeval.Hook, error) {
	count(func() { counts.Open++ })
	var f flags
	if err := c.Flags.Decode(&f); err != nil {
		return nil, err
	}
	if _, err := perform(ctx, c, niceeval.Input{}, f.Setup); err != nil {
		return nil, err
	}
	return func(context.Context, *niceeval.AgentContext) error {
		if f.Count {
			count(func() { counts.Cleanups[c.AttemptID]++ })
		}
		return nil
	}, nil
}

func teardown(ctx context.Context, c *niceeval.AgentContext) error {
	var f flags
	background(c).Wait()
	defer tasks.Delete(c.AttemptID)
	defer processes.Delete(c.AttemptID)
	defer count(func() {
		counts.Open--
		if f.Count {
			counts.Teardowns[c.AttemptID]++
		}
	})
	if err := c.Flags.Decode(&f); err != nil {
		return err
	}
	_, err := perform(ctx, c, niceeval.Input{}, f.Teardown)
	return err
}

func send(ctx context.Context, c *niceeval.AgentContext, in niceeval.Input) (niceeval.Turn, error) {
	if len(in.Responses) > 0 {
		if steps, ok := c.Session.Take().([]step); ok {
			return perform(ctx, c, in, steps)
		}
	}
	if !strings.HasPrefix(strings.TrimSpace(in.Text), "[") || !json.Valid([]byte(in.Text)) {
		return niceeval.Turn{Events: []niceeval.Event{niceeval.Message{Text: in.Text}}}, nil
	}
	var steps []step
	if err := niceeval.JSON(in.Text).Decode(&steps); err != nil {
		return niceeval.Turn{}, err
	}
	return perform(ctx, c, in, steps)
}
