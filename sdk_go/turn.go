package niceeval

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"niceeval.invalid/sdk/internal/pb"
)

// Input is what the eval says to the agent.
type Input struct {
	// Text is the prompt. On a turn that answers input requests, it is the answers as readable text.
	Text  string
	Files []File
	// Responses is empty unless the turn answers input requests.
	Responses []InputResponse
	// History is the messages before Text, if the eval started the session from some. Only the
	// session's first turn has them, and only with [Agent.AcceptsHistory]. Give them to the model, as
	// with [History.ChatMessages]. Do not run their calls, or emit them as events.
	History History
}

// A File comes with a prompt.
type File struct {
	Name     string
	MIMEType string
	Data     []byte
}

// An InputResponse answers one [InputRequested], with an option or, if OptionID is empty, with text.
type InputResponse struct {
	RequestID string
	OptionID  string
	Text      string
}

// A TurnStatus says how a turn ended. The zero value is completed.
type TurnStatus string

// The ways for an agent to end a turn.
const (
	TurnCompleted TurnStatus = "completed"
	// TurnFailed means that the agent did badly. An adapter that broke returns an error instead.
	TurnFailed TurnStatus = "failed"
	// TurnWaiting means that the agent stopped for a person. It needs an [InputRequested].
	TurnWaiting TurnStatus = "waiting"
)

// Coverage says whether a turn's events are all that the agent did, which decides what an absent
// event proves.
type Coverage string

// The claims that a turn can make.
const (
	CoverageUnspecified Coverage = ""
	// CoverageComplete is for a converter that understood the agent's whole native stream.
	CoverageComplete Coverage = "complete"
	CoveragePartial  Coverage = "partial"
)

// A Turn is how a turn ended.
type Turn struct {
	Status TurnStatus
	// Events follow those already emitted. They are sent even beside an error.
	Events []Event
	// Data is structured output, sent as JSON.
	Data     any
	Coverage Coverage
	// CoverageNote says what was lost, for partial coverage.
	CoverageNote string
}

var (
	errCancelTurn = fmt.Errorf("the runner cancelled the turn: %w", context.Canceled)
	errTornDown   = fmt.Errorf("the attempt ended: %w", context.Canceled)
	// errReturned ends a call's context without ending the processes that the call spawned.
	errReturned = fmt.Errorf("the call that this context was for has returned; use AttemptContext for longer work: %w", context.Canceled)
)

// A turnSlot holds a session's running turn. A session runs one turn at a time.
type turnSlot struct {
	// key is the session's name on the wire. That of the hooks has none.
	key     string
	session *Session
	mu      sync.Mutex
	running *turn
}

// withTurn calls f on the running turn, which cannot end meanwhile, and says if there was one.
func (slot *turnSlot) withTurn(f func(*turn)) bool {
	slot.mu.Lock()
	defer slot.mu.Unlock()
	if slot.running != nil {
		f(slot.running)
	}
	return slot.running != nil
}

// withOpenTurn is withTurn, except that a turn which the runner has hung up on counts as none.
func (slot *turnSlot) withOpenTurn(f func(*turn)) (open bool) {
	slot.withTurn(func(t *turn) {
		if open = t.call.Err() == nil; open {
			f(t)
		}
	})
	return open
}

// begin starts the turn, and returns false if its session is in another one.
func (slot *turnSlot) begin(t *turn) bool {
	slot.mu.Lock()
	defer slot.mu.Unlock()
	if slot.running != nil {
		return false
	}
	slot.running = t
	return true
}

func (slot *turnSlot) end() {
	slot.mu.Lock()
	defer slot.mu.Unlock()
	slot.running = nil
}

type turnKey struct{}

// A turn is one Send in progress. Its slot's lock guards the last four fields.
type turn struct {
	request *pb.SendRequest
	// call is the Send call's context, and ctx the one that the agent gets.
	call    context.Context
	ctx     context.Context
	cancel  context.CancelCauseFunc
	out     *outbox
	secrets *secrets

	// told is how many of the secrets this turn has carried.
	told    int
	usage   []*pb.Usage
	asked   bool
	refused error
}

// put sends new secrets ahead of the part, since this stream may overtake the lease.
func (t *turn) put(part *pb.SendResponse) {
	if fresh := t.secrets.from(t.told); len(fresh) > 0 {
		t.told += len(fresh)
		t.out.put(&pb.SendResponse{Secrets: fresh})
	}
	t.out.put(part)
}

// sumUsage sends the totals by model, which is all that a runner of revision 1 takes.
func (t *turn) sumUsage(usage Usage) error {
	totals, err := plus(t.usage, usage)
	if err == nil {
		t.usage = totals
		t.put(&pb.SendResponse{Usage: totals})
	}
	return err
}

func (t *turn) refuse(err error) {
	if t.refused == nil {
		t.refused = err
		t.cancel(err)
	}
}

// run calls the agent and queues all that comes of it.
func (t *turn) run(c *AgentContext, send SendFunc) {
	end := &pb.TurnEnd{}
	err := protect(send, func() error {
		for _, report := range c.attempt.takePostponed() {
			report(c)
		}
		if err := c.attempt.takeRefused(); err != nil {
			c.refuse(err)
		}
		if t.ctx.Err() != nil {
			return nil
		}
		result, err := send(t.ctx, c, input(t.request))
		c.Emit(result.Events...)
		if err == nil {
			end, err = result.wire()
		}
		return err
	})
	// Freed before the end goes out, since the runner may answer that with the next Send at once.
	c.slot.end()
	t.cancel(errReturned)

	last := &pb.SendResponse{}
	switch cause := context.Cause(t.ctx); {
	case t.refused != nil:
		err = t.refused
	case cause == errCancelTurn:
		if err != nil && !errors.Is(err, context.Canceled) {
			last.Logs = []string{cut(fmt.Sprint("while being cancelled: ", err))}
		}
		end, err = &pb.TurnEnd{Status: pb.TurnStatus_TURN_STATUS_CANCELLED}, nil
	case cause != errReturned:
		err = cause
	case err == nil && end.Status == pb.TurnStatus_TURN_STATUS_WAITING && !t.asked:
		err = errors.New("the turn ended as waiting, but asked nothing; emit an InputRequested first")
	}
	if err != nil {
		last.Failure = failure(err)
	} else {
		end.SessionId = c.Session.ID()
		last.End = end
	}
	t.put(repaired(last))
}

func (t Turn) wire() (*pb.TurnEnd, error) {
	status, statusErr := enum(pb.TurnStatus_value, "TURN_STATUS", t.Status, pb.TurnStatus_TURN_STATUS_COMPLETED)
	if status == pb.TurnStatus_TURN_STATUS_CANCELLED {
		statusErr = errors.New("only the runner cancels a turn")
	}
	coverage, coverageErr := enum(pb.Coverage_value, "COVERAGE", t.Coverage, pb.Coverage_COVERAGE_UNSPECIFIED)
	data, dataErr := encode(t.Data)
	end := repaired(&pb.TurnEnd{Status: status, DataJson: data, Coverage: coverage, CoverageNote: t.CoverageNote})
	if err := errors.Join(statusErr, coverageErr, dataErr, checkSize(end)); err != nil {
		return nil, fmt.Errorf("cannot send the Turn: %w", err)
	}
	return end, nil
}

func input(request *pb.SendRequest) Input {
	in := Input{Text: request.Text, History: history(request.History)}
	for _, file := range request.Files {
		in.Files = append(in.Files, File{Name: file.Name, MIMEType: file.MimeType, Data: file.Data})
	}
	for _, r := range request.Responses {
		in.Responses = append(in.Responses, InputResponse{RequestID: r.RequestId, OptionID: r.GetOptionId(), Text: r.GetText()})
	}
	return in
}
