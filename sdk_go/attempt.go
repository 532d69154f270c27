package niceeval

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"niceeval.invalid/sdk/internal/pb"
)

const (
	// turnGrace is how long teardown waits for a turn that ignores its context.
	turnGrace = 10 * time.Second
	// hookLimit is the deadline on the context of the cleanup, and on that of the teardown.
	hookLimit = time.Minute
)

// An attempt lives as long as its Setup call. That call's goroutine alone runs the hooks, which is
// why each runs once however the attempt ends.
type attempt struct {
	agent    *Agent
	start    *pb.AttemptStart
	sandbox  *Sandbox
	traceEnv map[string]string
	hooks    *AgentContext
	cleanup  Hook
	secrets  secrets

	// ctx ends when the attempt should, and done is closed when it has.
	ctx    context.Context
	cancel context.CancelCauseFunc
	done   chan struct{}
	work   sync.WaitGroup

	lease    writer[*pb.SetupResponse]
	teardown atomic.Pointer[writer[*pb.TeardownResponse]]
	// warning is what went wrong in the closing hooks. It is set before done is closed.
	warning error
	// warned is for the first report that came too late. A stray goroutine may report without end.
	warned sync.Once

	mu        sync.Mutex
	ready     bool
	tornDown  bool
	manifest  string
	slots     map[string]*turnSlot
	turns     map[uint32]*turn
	overtaken map[uint32]bool
	postponed []func(*AgentContext)
	refused   error
}

func newAttempt(parent context.Context, agent *Agent, start *pb.AttemptStart, send func(*pb.SetupResponse) error) *attempt {
	a := &attempt{
		agent: agent, start: start, done: make(chan struct{}),
		slots: map[string]*turnSlot{}, turns: map[uint32]*turn{}, overtaken: map[uint32]bool{},
	}
	a.ctx, a.cancel = context.WithCancelCause(parent)
	a.lease.send = send
	a.sandbox = newSandbox(start.Sandbox, &a.lease)
	a.hooks = a.context(&turnSlot{session: newSession()})
	return a
}

func (a *attempt) context(slot *turnSlot) *AgentContext {
	s := a.start
	return &AgentContext{
		AttemptID: s.AttemptId, ExperimentID: s.ExperimentId, Suite: s.Suite, RunID: s.RunId, EvalID: s.EvalId,
		Model: s.Model, ReasoningEffort: s.ReasoningEffort,
		Flags: JSON(cmp.Or(s.FlagsJson, "{}")), Fixture: JSON(s.FixtureJson),
		Session: slot.session, Sandbox: a.sandbox, attempt: a, slot: slot,
	}
}

// listen reads the lease until it ends, and then ends the attempt.
func (a *attempt) listen(receive func() (*pb.SetupRequest, error)) {
	defer a.cancel(errTornDown)
	defer a.sandbox.disconnect()
	for {
		request, err := receive()
		if err != nil {
			return
		}
		switch kind := request.Kind.(type) {
		case *pb.SetupRequest_Sandbox:
			a.sandbox.deliver(kind.Sandbox)
		case *pb.SetupRequest_CancelTurn:
			a.cancelTurn(kind.CancelTurn.GetTurn())
		}
	}
}

// open runs the opening hooks and tells the runner that the attempt is ready.
func (a *attempt) open() error {
	ctx, cancel := context.WithCancelCause(a.ctx)
	defer cancel(errReturned)
	tracing := a.agent.Tracing
	if tracing == nil || a.start.OtlpEndpoint == "" {
		tracing = &Tracing{}
	}
	if env := tracing.Env; env != nil {
		a.tolerate("Tracing.Env", protect(env, func() error { a.traceEnv = env(a.start.OtlpEndpoint); return nil }))
	}
	if setup := a.agent.Setup; setup != nil {
		if err := protect(setup, func() (err error) { a.cleanup, err = setup(ctx, a.hooks); return err }); err != nil {
			return err
		}
	}
	a.tolerate("Tracing.Configure", a.call(ctx, tracing.Configure))
	if err := errors.Join(a.takeRefused(), context.Cause(ctx)); err != nil {
		return err
	}
	a.mu.Lock()
	a.ready = true
	ready := &pb.AttemptReady{ManifestJson: a.manifest, Version: a.agent.Version, Revision: revision, Features: a.agent.features()}
	a.mu.Unlock()
	return a.lease.write(&pb.SetupResponse{Kind: &pb.SetupResponse_Ready{Ready: ready}})
}

// close stops what still runs, and then runs the closing hooks.
func (a *attempt) close() {
	a.mu.Lock()
	a.cancel(errTornDown) // Under the lock, so that no turn joins the work that is waited for below.
	a.mu.Unlock()
	stopped := make(chan struct{})
	go func() { a.work.Wait(); close(stopped) }()
	select {
	case <-stopped:
	case <-time.After(turnGrace):
		a.warning = fmt.Errorf("a turn still ran %v after it was cancelled; Send must return when its context ends", turnGrace)
	}
	for _, hook := range []Hook{a.closeHeld, a.cleanup, a.agent.Teardown} {
		ctx, cancel := context.WithTimeout(context.Background(), hookLimit)
		a.warning = errors.Join(a.warning, a.call(ctx, hook))
		cancel()
	}
	a.warning = errors.Join(a.warning, a.takeRefused())
	a.mu.Lock()
	a.tornDown = true
	a.mu.Unlock()
	if lost := len(a.takePostponed()); lost > 0 {
		a.warning = errors.Join(a.warning, fmt.Errorf("%d reports of usage or attachments were lost, since no turn followed them", lost))
	}
	if a.teardown.Load() == nil {
		a.tolerate("teardown", a.warning)
	}
}

// closeHeld closes the streams that sessions held and no turn took.
func (a *attempt) closeHeld(context.Context, *AgentContext) (err error) {
	for _, slot := range a.slots {
		if held, ok := slot.session.Take().(io.Closer); ok {
			err = errors.Join(err, held.Close())
		}
	}
	return err
}

func (a *attempt) call(ctx context.Context, hook Hook) error {
	if hook == nil {
		return nil
	}
	return protect(hook, func() error { return hook(ctx, a.hooks) })
}

func (a *attempt) tolerate(what string, err error) {
	if err != nil {
		a.hooks.Logf("%s failed: %v", what, err)
	}
}

// send serves one turn, and returns when its last message is written.
func (a *attempt) send(request *pb.SendRequest, stream pb.AgentService_SendServer) error {
	if len(request.History) > 0 && !a.agent.AcceptsHistory {
		return status.Error(codes.FailedPrecondition, "this agent lacks the feature `history`")
	}
	t := &turn{request: request, call: stream.Context(), out: newOutbox(), secrets: &a.secrets}
	t.ctx, t.cancel = context.WithCancelCause(context.WithValue(a.ctx, turnKey{}, request.Turn))
	slot, err := a.enter(t)
	if err != nil {
		t.cancel(err)
		return err
	}
	defer a.leave(t)
	if !slot.begin(t) {
		t.cancel(errReturned)
		return status.Error(codes.FailedPrecondition, "the session is in the middle of a turn")
	}
	defer context.AfterFunc(stream.Context(), func() { t.cancel(errCancelTurn) })()
	go t.run(a.context(slot), a.agent.Send)
	return t.out.pump(stream.Send)
}

func (a *attempt) enter(t *turn) (*turnSlot, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.ready || a.ctx.Err() != nil {
		return nil, errUnknownAttempt
	}
	key, number := t.request.SessionKey, t.request.Turn
	if a.slots[key] == nil {
		a.slots[key] = &turnSlot{key: key, session: newSession()}
	}
	if a.overtaken[number] {
		delete(a.overtaken, number)
		t.cancel(errCancelTurn)
	}
	if a.turns[number] == nil {
		a.turns[number] = t
	}
	a.work.Add(1)
	return a.slots[key], nil
}

func (a *attempt) leave(t *turn) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.turns[t.request.Turn] == t {
		delete(a.turns, t.request.Turn)
	}
	a.work.Done()
}

func (a *attempt) cancelTurn(number uint32) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if t := a.turns[number]; t != nil {
		t.cancel(errCancelTurn)
	} else {
		a.overtaken[number] = true
	}
}

// emit sends an event that belongs to no turn.
func (a *attempt) emit(event *pb.StreamEvent, session string) {
	a.report(
		&pb.TeardownResponse{Kind: &pb.TeardownResponse_Event{Event: event}, SessionKey: session},
		&pb.SetupResponse{Kind: &pb.SetupResponse_Event{Event: event}, SessionKey: session},
	)
}

// spend sends usage that belongs to no turn.
func (a *attempt) spend(usage *pb.Usage, session string) {
	a.report(
		&pb.TeardownResponse{Kind: &pb.TeardownResponse_Usage{Usage: usage}, SessionKey: session},
		&pb.SetupResponse{Kind: &pb.SetupResponse_Usage{Usage: usage}, SessionKey: session},
	)
}

// report sends one form of a report: on the Teardown stream while that is open, else on the lease.
func (a *attempt) report(inTeardown *pb.TeardownResponse, onLease *pb.SetupResponse) {
	if w := a.teardown.Load(); (w == nil || w.write(inTeardown) != nil) && a.lease.write(onLease) != nil {
		a.warnOfLoss()
	}
}

func (a *attempt) warnOfLoss() {
	a.warned.Do(func() {
		fmt.Fprintln(os.Stderr, "niceeval: events, usage or attachments came after their attempt had ended. Wait for that work in Teardown")
	})
}

// log sends a line that belongs to no turn.
func (a *attempt) log(text string) {
	if w := a.teardown.Load(); w == nil || w.write(&pb.TeardownResponse{Kind: &pb.TeardownResponse_Log{Log: a.secrets.hide(text)}}) != nil {
		a.lease.write(&pb.SetupResponse{Kind: &pb.SetupResponse_Log{Log: text}})
	}
}

func (a *attempt) setManifest(text string) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.ready {
		return errors.New("setup is over; call ReportManifest in Setup")
	}
	a.manifest = text
	return nil
}

// postpone keeps a report that only a turn can carry.
func (a *attempt) postpone(report func(*AgentContext)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.tornDown {
		a.warnOfLoss()
		return
	}
	a.postponed = append(a.postponed, report)
}

func (a *attempt) takePostponed() (reports []func(*AgentContext)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	reports, a.postponed = a.postponed, nil
	return reports
}

func (a *attempt) refuse(err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.refused == nil {
		a.refused = err
	}
}

func (a *attempt) takeRefused() (err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	err, a.refused = a.refused, nil
	return err
}
