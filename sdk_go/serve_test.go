package niceeval

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"niceeval.invalid/sdk/internal/pb"
)

type closerFunc func() error

func (f closerFunc) Close() error { return f() }

func TestEachClosingHookRunsWhateverTheOthersDo(t *testing.T) {
	agent := doing(func(_ context.Context, c *AgentContext) {
		c.Session.Hold(closerFunc(func() error { return errors.New("held") }))
	})
	agent.Setup = func(context.Context, *AgentContext) (Hook, error) {
		return func(context.Context, *AgentContext) error { panic("cleanup") }, nil
	}
	agent.Teardown = func(ctx context.Context, _ *AgentContext) error {
		return errors.Join(ctx.Err(), errors.New("teardown"))
	}
	r := open(t, agent)
	r.send("")
	equal(t, r.teardown(), "held\npanic: cleanup\nteardown")
	equal(t, r.teardown(), "")
}

func TestACleanupBesideAnErrorRuns(t *testing.T) {
	var cleanups atomic.Int32
	r := open(t, Agent{Setup: func(context.Context, *AgentContext) (Hook, error) {
		return func(context.Context, *AgentContext) error { cleanups.Add(1); return nil }, errors.New("half done")
	}})
	equal(t, r.answer.GetFailure().GetMessage(), "half done")
	equal(t, cleanups.Load(), 1)
}

// freezable drops what it reads once frozen, and so never answers a ping.
type freezable struct {
	net.Conn
	frozen *atomic.Bool
}

func (c freezable) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.frozen.Load() {
		io.Copy(io.Discard, c.Conn)
		return 0, io.EOF
	}
	return n, err
}

func TestPingsFreeTheLeaseOfAFrozenRunner(t *testing.T) {
	equal(t, pings.Time >= 10*time.Second && pings.Time+pings.Timeout < 2*time.Minute, true)
	tornDown := make(chan bool, 1)
	agent := Agent{Teardown: func(context.Context, *AgentContext) error { tornDown <- true; return nil }}
	address := listening(t, agent, grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Second, Timeout: 3 * time.Second}))
	var frozen atomic.Bool
	conn := dial(t, address, grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
		conn, err := net.Dial("tcp", address)
		return freezable{conn, &frozen}, err
	}))
	openOn(t, conn, &pb.AttemptStart{})
	frozen.Store(true)
	receive(t, tornDown)
}

func TestOnlyAProtectedAddressMayBeBeyondLoopback(t *testing.T) {
	for s, allowed := range map[settings]bool{
		{address: "127.0.0.1:1"}:                         true,
		{address: "[::1]:1"}:                             true,
		{address: ":1"}:                                  false,
		{address: "[::]:1"}:                              false,
		{address: "0.0.0.0:1", token: "t"}:               false,
		{address: "0.0.0.0:1", cert: "c"}:                false,
		{address: "0.0.0.0:1", cert: "c", token: "t"}:    true,
		{address: "0.0.0.0:1", cert: "c", clientCA: "a"}: true,
		{address: "0.0.0.0:1", insecure: true}:           true,
		{address: "7400"}:                                false,
	} {
		if _, err := s.tcpAddress(); (err == nil) != allowed {
			t.Errorf("%+v: got %v", s, err)
		}
	}
}

func TestServeNamesWhatIsWrong(t *testing.T) {
	agent := doing(nil)
	contains(t, Serve(t.Context(), agent).Error(), "no Name")
	contains(t, Serve(t.Context(), Agent{Name: "a"}).Error(), "no Send")
	agent.Name = "a"
	t.Setenv("NICEEVAL_LISTEN", "127.0.0.1:0")
	t.Setenv("NICEEVAL_TLS_CLIENT_CA", "ca.pem")
	contains(t, Serve(t.Context(), agent).Error(), "needs both NICEEVAL_TLS_CERT and NICEEVAL_TLS_KEY")
}

func TestOnlyAStaleSocketIsReplaced(t *testing.T) {
	t.Chdir(t.TempDir())
	s := settings{address: "unix:a.sock"}
	first := must(s.listen()).(*net.UnixListener)
	_, err := s.listen()
	contains(t, err.Error(), "in use")
	first.SetUnlinkOnClose(false)
	first.Close()
	must(s.listen()).Close()

	equal(t, os.WriteFile("a.sock", []byte("mine"), 0o600), nil)
	_, err = s.listen()
	contains(t, err.Error(), "in use")
	equal(t, string(must(os.ReadFile("a.sock"))), "mine")
}
