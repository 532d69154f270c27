package niceeval

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"

	"niceeval.invalid/sdk/internal/pb"
)

const (
	// stopLimit is how long a server that was told to stop waits for its attempts' hooks.
	stopLimit = 30 * time.Second
	// flushLimit is how long the last replies get to reach the runner.
	flushLimit = 2 * time.Second
)

var errStopped = errors.New("the adapter was told to stop")

// pings find a frozen runner within 90 seconds, and closing its connection frees its leases.
var pings = keepalive.ServerParameters{Time: 30 * time.Second, Timeout: 60 * time.Second}

// Serve serves the agent where the NICEEVAL_* environment variables say, and returns when it is
// time for the program to exit.
//
// On SIGTERM it answers new attempts with busy, and returns when the open ones have ended. It tears
// them down at once when ctx ends, on SIGINT or a second SIGTERM, and, if the runner launched it,
// when stdin closes.
func Serve(ctx context.Context, agent Agent) error {
	if err := agent.validate(); err != nil {
		return err
	}
	settings := settingsFromEnv()
	options, err := settings.security()
	if err != nil {
		return fmt.Errorf("niceeval: %w", err)
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt)
	defer stop()
	terminate := make(chan os.Signal, 2)
	signal.Notify(terminate, syscall.SIGTERM)
	defer signal.Stop(terminate)

	listener, err := settings.listen()
	if err != nil {
		return fmt.Errorf("niceeval: cannot listen on %s (NICEEVAL_LISTEN): %w", settings.address, err)
	}
	for _, name := range []string{"NICEEVAL_LISTEN", "NICEEVAL_TOKEN", "NICEEVAL_LAUNCHED"} {
		os.Unsetenv(name) // They are not for the agent's own processes.
	}
	if settings.launched {
		// The output pipes die with the runner, and a hook that prints must still finish.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		go func() { io.Copy(io.Discard, os.Stdin); stop() }()
	} else {
		fmt.Fprintf(os.Stderr, "niceeval: %s is listening on %s\n", agent.Name, listener.Addr())
	}
	return serve(ctx, &agent, listener, terminate, append(options, grpc.KeepaliveParams(pings)))
}

func serve(ctx context.Context, agent *Agent, listener net.Listener, terminate <-chan os.Signal, options []grpc.ServerOption) error {
	life, abort := context.WithCancelCause(context.WithoutCancel(ctx))
	defer abort(nil)
	defer context.AfterFunc(ctx, func() { abort(errStopped) })()
	service := &service{agent: agent, ctx: life, attempts: map[string]*attempt{}}
	server := grpc.NewServer(append(options,
		grpc.MaxRecvMsgSize(maxMessage),
		grpc.MaxSendMsgSize(maxMessage),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
	)...)
	pb.RegisterAgentServiceServer(server, service)
	checks := health.NewServer()
	checks.SetServingStatus(pb.AgentService_ServiceDesc.ServiceName, grpc_health_v1.HealthCheckResponse_SERVING)
	grpc_health_v1.RegisterHealthServer(server, checks)
	serveErr := make(chan error, 1)
	go func() { serveErr <- server.Serve(listener) }()
	defer shutDown(server)

	var err error
	select {
	case <-terminate:
	case <-ctx.Done():
	case err = <-serveErr:
		abort(err)
	}
	idle := service.drain()
	checks.Shutdown()
	select {
	case <-idle:
		return err
	case <-terminate:
		abort(errStopped)
	case <-ctx.Done():
	}
	select {
	case <-idle:
		return err
	case <-time.After(stopLimit):
		return fmt.Errorf("niceeval: gave up after %v on attempts whose hooks did not return", stopLimit)
	}
}

// shutDown does not wait for handlers that are stuck in the author's code.
func shutDown(server *grpc.Server) {
	flushed := make(chan struct{})
	go func() { server.GracefulStop(); close(flushed) }()
	select {
	case <-flushed:
	case <-time.After(flushLimit):
		go server.Stop()
	}
}
