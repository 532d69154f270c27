package niceeval

import (
	"context"
	"errors"
	"fmt"
)

// ErrNotAnswered is what an [Ask] returns when the eval sent a new prompt in place of answers.
var ErrNotAnswered = errors.New("niceeval: the eval moved on without answering")

// An Ask ends the running turn as waiting, with these requests, and blocks until the session's
// next turn answers them. It returns that turn's input.
type Ask func(requests ...InputRequested) (Input, error)

// Drive makes a [SendFunc] of a function that can stop for a person and then carry on where it
// was, as in the middle of a stream.
//
// The ctx that run gets lasts across its pauses. It ends when one of run's turns is cancelled, when
// the eval moves on without answering, and when the attempt ends.
func Drive(run func(ctx context.Context, c *AgentContext, in Input, ask Ask) (Turn, error)) SendFunc {
	return func(ctx context.Context, c *AgentContext, in Input) (Turn, error) {
		d := c.Session.paused
		c.Session.paused = nil
		if d != nil && len(in.Responses) == 0 {
			d.cancel(ErrNotAnswered)
			<-d.done
			d = nil
		}
		if d != nil {
			d.answer <- in
		} else {
			d = &drive{questions: make(chan question), done: make(chan struct{})}
			d.ctx, d.cancel = context.WithCancelCause(c.AttemptContext())
			c.attempt.work.Go(func() {
				defer close(d.done)
				defer d.cancel(errReturned)
				d.err = protect(run, func() (err error) { d.turn, err = run(d.ctx, c, in, d.ask); return err })
			})
		}
		select {
		case q := <-d.questions:
			c.Session.paused, d.answer = d, q.answer
			return Turn{Status: TurnWaiting, Events: q.requests}, nil
		case <-ctx.Done():
			d.cancel(context.Cause(ctx))
			<-d.done
		case <-d.done:
		}
		return d.turn, d.err
	}
}

// A drive is one call of the function given to Drive.
type drive struct {
	ctx       context.Context
	cancel    context.CancelCauseFunc
	questions chan question
	answer    chan<- Input
	// turn and err are set before done is closed.
	done chan struct{}
	turn Turn
	err  error
}

type question struct {
	requests []Event
	answer   chan Input
}

func (d *drive) ask(requests ...InputRequested) (Input, error) {
	if len(requests) == 0 {
		return Input{}, errors.New("niceeval: Ask needs at least one request")
	}
	q := question{answer: make(chan Input, 1)}
	for _, request := range requests {
		q.requests = append(q.requests, request)
	}
	select {
	case d.questions <- q:
	case <-d.ctx.Done():
	}
	select {
	case in := <-q.answer:
		return in, nil
	case <-d.ctx.Done():
		return Input{}, fmt.Errorf("no answer to %s: %w", requests[0].ID, context.Cause(d.ctx))
	}
}
