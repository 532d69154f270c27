package niceeval

import (
	"context"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"niceeval.invalid/sdk/internal/pb"
)

const busyRetryMs = 250

var errUnknownAttempt = status.Error(codes.NotFound, "no such attempt is open in this process")

// A service answers the contract's four calls.
type service struct {
	pb.UnimplementedAgentServiceServer
	agent *Agent
	// ctx is the parent of each attempt's context.
	ctx context.Context

	mu       sync.Mutex
	attempts map[string]*attempt
	draining bool
	open     sync.WaitGroup
}

func (s *service) Describe(context.Context, *pb.DescribeRequest) (*pb.DescribeResponse, error) {
	return s.agent.describe(), nil
}

func (s *service) Setup(stream pb.AgentService_SetupServer) error {
	first, err := stream.Recv()
	if err != nil || first.GetStart().GetAttemptId() == "" {
		return status.Error(codes.InvalidArgument, "Setup must begin with start, and start must have an attempt_id")
	}
	a := newAttempt(s.ctx, s.agent, first.GetStart(), stream.Send)
	defer a.cancel(errTornDown)
	defer a.lease.close()
	if admitted, err := s.admit(a); err != nil {
		return err
	} else if !admitted {
		return a.lease.write(&pb.SetupResponse{Kind: &pb.SetupResponse_Busy{Busy: &pb.Busy{RetryAfterMs: busyRetryMs}}})
	}
	leaseEnded := make(chan struct{})
	go func() { a.listen(stream.Recv); close(leaseEnded) }()

	if err = a.open(); err == nil {
		<-a.ctx.Done()
	}
	a.close()
	s.release(a)
	if err != nil {
		// Only now, since a failure ends the stream, and the hooks may need the sandbox.
		return a.lease.write(&pb.SetupResponse{Kind: &pb.SetupResponse_Failure{Failure: failure(err)}})
	}
	select {
	case <-leaseEnded:
		return nil
	case <-s.ctx.Done():
		return status.Error(codes.Unavailable, errStopped.Error())
	}
}

func (s *service) Send(request *pb.SendRequest, stream pb.AgentService_SendServer) error {
	a := s.find(request.AttemptId)
	if a == nil {
		return errUnknownAttempt
	}
	return a.send(request, stream)
}

func (s *service) Teardown(request *pb.TeardownRequest, stream pb.AgentService_TeardownServer) error {
	a := s.find(request.AttemptId)
	if a == nil {
		return nil
	}
	out := &writer[*pb.TeardownResponse]{send: stream.Send}
	defer out.close()
	first := a.teardown.CompareAndSwap(nil, out)
	a.cancel(errTornDown)
	select {
	case <-a.done:
	case <-stream.Context().Done():
		return stream.Context().Err()
	}
	if first && a.warning != nil {
		warning := failure(a.warning)
		warning.Message, warning.Stack = a.secrets.hide(warning.Message), a.secrets.hide(warning.Stack)
		return out.write(&pb.TeardownResponse{Kind: &pb.TeardownResponse_Failure{Failure: warning}})
	}
	return nil
}

func (s *service) admit(a *attempt) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.attempts[a.start.AttemptId] != nil {
		return false, status.Error(codes.AlreadyExists, "an attempt with this id is already open")
	}
	if limit := s.agent.MaxConcurrency; s.draining || limit > 0 && len(s.attempts) >= limit {
		return false, nil
	}
	s.attempts[a.start.AttemptId] = a
	s.open.Add(1)
	return true, nil
}

func (s *service) release(a *attempt) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.attempts, a.start.AttemptId)
	close(a.done)
	s.open.Done()
}

func (s *service) find(id string) *attempt {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.attempts[id]
}

// drain turns new attempts away. The channel is closed when the open ones have ended.
func (s *service) drain() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.draining = true
	idle := make(chan struct{})
	go func() { s.open.Wait(); close(idle) }()
	return idle
}
