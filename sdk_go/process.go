package niceeval

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"niceeval.invalid/sdk/internal/pb"
)

// An ExecOption changes how a command runs in the sandbox.
type ExecOption func(*execution)

type execution struct {
	exec    *pb.Exec
	input   []byte
	outlive bool
}

// WithDir runs the command in that folder.
func WithDir(dir string) ExecOption { return func(e *execution) { e.exec.Cwd = dir } }

// WithEnv adds variables to the command's environment. The runner never logs or stores them.
func WithEnv(env map[string]string) ExecOption {
	return func(e *execution) { maps.Copy(e.exec.Env, env) }
}

// WithInput writes data to the command's standard input.
func WithInput(data []byte) ExecOption { return func(e *execution) { e.input = data } }

// AsRoot runs the command as root.
func AsRoot() ExecOption { return func(e *execution) { e.exec.AsRoot = true } }

// Outlive lets a spawned process run on when its context or its turn is cancelled.
func Outlive() ExecOption { return func(e *execution) { e.outlive = true } }

// A Result is what a command left.
type Result struct {
	// ExitCode is 128+n for signal n.
	ExitCode int
	Stdout   string
	Stderr   string
}

// Run runs a program, with no shell, and waits for it. An exit code other than 0 is not an error.
// If ctx ends first, the process is killed, and the result holds the output so far.
func (s *Sandbox) Run(ctx context.Context, argv []string, options ...ExecOption) (Result, error) {
	p, err := s.start(ctx, argv, false, options)
	if err != nil {
		return Result{ExitCode: -1}, err
	}
	exitCode, err := p.Wait(ctx)
	if ctx.Err() != nil {
		p.Kill()
		s.finish(p.call.id, 0, err)
	}
	return Result{ExitCode: exitCode, Stdout: string(p.Stdout.unread()), Stderr: string(p.Stderr.unread())}, err
}

// Shell is Run for a script, which sh reads.
func (s *Sandbox) Shell(ctx context.Context, script string, options ...ExecOption) (Result, error) {
	return s.Run(ctx, []string{"sh", "-c", script}, options...)
}

// Spawn starts a program with its input open. It may run until the attempt ends, over many turns,
// but is killed if ctx is cancelled before the turn or hook returns; see [Outlive]. A program
// that does not exist shows as an error from Wait and from reading.
func (s *Sandbox) Spawn(ctx context.Context, argv []string, options ...ExecOption) (*Process, error) {
	return s.start(ctx, argv, true, options)
}

func (s *Sandbox) start(ctx context.Context, argv []string, keepOpen bool, options []ExecOption) (*Process, error) {
	if len(argv) == 0 {
		return nil, errors.New("sandbox: the command is empty")
	}
	e := execution{exec: &pb.Exec{Argv: slices.Clone(argv), Env: map[string]string{}}}
	for _, option := range options {
		option(&e)
	}
	e.exec.OpenStdin = keepOpen || len(e.input) > 0
	if !e.outlive {
		e.exec.Turn, _ = ctx.Value(turnKey{}).(uint32)
	}
	c, err := s.begin(ctx, &pb.SandboxCall{Kind: &pb.SandboxCall_Exec{Exec: e.exec}})
	if err != nil {
		return nil, fmt.Errorf("sandbox: run %s: %w", argv[0], err)
	}
	p := &Process{Stdin: stdin{s, c}, Stdout: &c.stdout, Stderr: &c.stderr, name: argv[0], sandbox: s, call: c}
	if keepOpen && !e.outlive {
		go p.killWith(ctx)
	}
	// A write fails only when the call has ended, and Wait then says why.
	p.Stdin.Write(e.input)
	if e.exec.OpenStdin && !keepOpen {
		p.Stdin.Close()
	}
	return p, nil
}

// A Process runs in the sandbox.
type Process struct {
	Stdin  io.WriteCloser
	Stdout *Output
	Stderr *Output

	name    string
	sandbox *Sandbox
	call    *call
}

// Wait returns the exit code, which is 128+n for signal n, and -1 beside an error.
func (p *Process) Wait(ctx context.Context) (int, error) {
	var err error
	select {
	case <-p.call.done:
		err = p.call.err
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err != nil {
		return -1, fmt.Errorf("sandbox: run %s: %w", p.name, err)
	}
	return p.call.exitCode, nil
}

// Kill ends the process and its children, and does not wait for that.
func (p *Process) Kill() error { return p.sandbox.kill(p.call) }

func (p *Process) killWith(ctx context.Context) {
	select {
	case <-p.call.done:
	case <-ctx.Done():
		if context.Cause(ctx) != errReturned {
			p.Kill()
		}
	}
}

type stdin struct {
	sandbox *Sandbox
	call    *call
}

func (s stdin) Write(data []byte) (written int, err error) {
	for piece := range slices.Chunk(data, maxPiece) {
		select {
		case <-s.call.done:
			return written, io.ErrClosedPipe
		default:
		}
		if err := s.send(&pb.Stdin{Data: piece}); err != nil {
			return written, err
		}
		written += len(piece)
	}
	return written, nil
}

func (s stdin) Close() error { return s.send(&pb.Stdin{Close: true}) }

func (s stdin) send(input *pb.Stdin) error {
	return s.sandbox.write(s.call, &pb.SandboxCall{Kind: &pb.SandboxCall_Stdin{Stdin: input}})
}
