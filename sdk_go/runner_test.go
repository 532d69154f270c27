package niceeval

import (
	"context"
	"crypto/rand"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/proto"

	"niceeval.invalid/sdk/internal/pb"
)

// The tests here cover what is particular to Go. The conformance suite covers the contract.

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func receive[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(time.Minute):
		t.Fatal("nothing came within a minute")
		panic("unreachable")
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func contains(t *testing.T, text, want string) {
	t.Helper()
	if !strings.Contains(text, want) {
		t.Errorf("%q does not contain %q", text, want)
	}
}

// listening serves the agent on loopback until the test ends, and returns the address.
func listening(t *testing.T, agent Agent, options ...grpc.ServerOption) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	served := make(chan error)
	go func() { served <- serve(t.Context(), &agent, listener, nil, options) }()
	t.Cleanup(func() { equal(t, receive(t, served), nil) })
	return listener.Addr().String()
}

func dial(t *testing.T, address string, options ...grpc.DialOption) *grpc.ClientConn {
	defaults := []grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessage)),
	}
	conn := must(grpc.NewClient(address, append(defaults, options...)...))
	t.Cleanup(func() { conn.Close() })
	return conn
}

// A runner is the runner's side of one attempt.
type runner struct {
	t      *testing.T
	client pb.AgentServiceClient
	id     string
	lease  pb.AgentService_SetupClient
	turns  uint32
	// answer is ready, busy or failure, and logs are what came before it.
	answer *pb.SetupResponse
	logs   []string
}

func open(t *testing.T, agent Agent) *runner {
	return openOn(t, dial(t, listening(t, agent)), &pb.AttemptStart{Sandbox: &pb.SandboxInfo{Id: "box"}})
}

func openOn(t *testing.T, conn *grpc.ClientConn, start *pb.AttemptStart) *runner {
	r := &runner{t: t, client: pb.NewAgentServiceClient(conn), id: rand.Text()}
	start.AttemptId = r.id
	r.lease = must(r.client.Setup(t.Context()))
	r.tell(&pb.SetupRequest{Kind: &pb.SetupRequest_Start{Start: start}})
	for r.answer = must(r.lease.Recv()); r.answer.GetLog() != ""; r.answer = must(r.lease.Recv()) {
		r.logs = append(r.logs, r.answer.GetLog())
	}
	return r
}

func (r *runner) tell(request *pb.SetupRequest) { equal(r.t, r.lease.Send(request), nil) }

func (r *runner) cancel(turn uint32) {
	r.tell(&pb.SetupRequest{Kind: &pb.SetupRequest_CancelTurn{CancelTurn: &pb.CancelTurn{Turn: turn}}})
}

func (r *runner) begin(text string, responses ...*pb.InputResponse) pb.AgentService_SendClient {
	r.turns++
	return must(r.client.Send(r.t.Context(), &pb.SendRequest{AttemptId: r.id, Text: text, Responses: responses, Turn: r.turns}))
}

func (r *runner) send(text string, responses ...*pb.InputResponse) *pb.SendResponse {
	return gather(r.begin(text, responses...))
}

// gather folds the rest of a turn into one message.
func gather(stream pb.AgentService_SendClient) *pb.SendResponse {
	whole := &pb.SendResponse{}
	for {
		part, err := stream.Recv()
		if err == io.EOF {
			return whole
		}
		if len(must(part, err).Usage) > 0 {
			whole.Usage = nil
		}
		proto.Merge(whole, part)
	}
}

// teardown returns the text of the logs and of the failure.
func (r *runner) teardown() (said string) {
	defer r.lease.CloseSend()
	stream := must(r.client.Teardown(r.t.Context(), &pb.TeardownRequest{AttemptId: r.id}))
	for {
		part, err := stream.Recv()
		if err == io.EOF {
			return said
		}
		said += must(part, err).GetLog() + part.GetFailure().GetMessage()
	}
}

func texts(turn *pb.SendResponse) string {
	var all []string
	for _, event := range turn.Events {
		if message := event.GetMessage(); message != nil {
			all = append(all, message.Text)
		}
	}
	return strings.Join(all, "|")
}

// doing makes an agent whose turns run f and complete.
func doing(f func(ctx context.Context, c *AgentContext)) Agent {
	return Agent{Send: func(ctx context.Context, c *AgentContext, _ Input) (Turn, error) {
		f(ctx, c)
		return Turn{}, nil
	}}
}
