package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	niceeval "niceeval.invalid/sdk"
)

var (
	errUnknownStep = errors.New("unknown step")
	errNoProcess   = errors.New("no process was spawned")
)

// doInSandbox turns the sandbox's errors into values.
func (r *script) doInSandbox(ctx context.Context, s step) error {
	switch err := r.trySandbox(ctx, s); {
	case err == nil:
	case ctx.Err() != nil, errors.Is(err, errUnknownStep), errors.Is(err, errNoProcess):
		return fmt.Errorf("%s: %w", s.Do, err)
	case errors.Is(err, fs.ErrNotExist):
		r.add(object{"error": "not_found"})
	case errors.Is(err, errors.ErrUnsupported):
		r.add(object{"error": "unsupported"})
	default:
		r.add(object{"error": "other"})
	}
	return nil
}

func (r *script) trySandbox(ctx context.Context, s step) error {
	sandbox := r.c.Sandbox
	options := []niceeval.ExecOption{niceeval.WithDir(s.Cwd), niceeval.WithEnv(s.Env), niceeval.WithInput([]byte(s.Input))}
	switch s.Do {
	case "sandbox":
		r.add(object{"id": sandbox.ID, "workdir": sandbox.Workdir, "home": sandbox.Home})
		return nil
	case "network":
		r.add(sandbox.Network)
		return nil
	case "gateway":
		gateway, err := r.c.Gateway(ctx, s.URL, s.Key, s.Headers)
		if err == nil {
			r.add(object{"url": gateway.URL, "token": gateway.Token})
		}
		return err
	case "run":
		return r.addResult(sandbox.Run(ctx, s.Argv, options...))
	case "shell":
		return r.addResult(sandbox.Shell(ctx, s.Script, options...))
	case "write":
		perm := fs.FileMode(0o644)
		if s.Executable {
			perm = 0o755
		}
		return sandbox.WriteFile(ctx, s.Path, bytes.Repeat([]byte(s.Text), s.times()), perm)
	case "read":
		data, err := sandbox.ReadFile(ctx, s.Path)
		if err == nil {
			r.add(object{"size": len(data), "sha256": digest(data), "text": fmt.Sprintf("%.1000s", data)})
		}
		return err
	case "spawn":
		if s.Outlive {
			options = append(options, niceeval.Outlive())
		}
		process, err := sandbox.Spawn(ctx, s.Argv, options...)
		if err == nil {
			processes.Store(r.c.AttemptID, process)
		}
		return err
	case "stdin", "readline", "kill", "wait":
		process, ok := processes.Load(r.c.AttemptID)
		if !ok {
			return errNoProcess
		}
		return r.tryProcess(ctx, s, process.(*niceeval.Process))
	}
	return errUnknownStep
}

func (r *script) addResult(result niceeval.Result, err error) error {
	if err == nil {
		r.add(object{"exitCode": result.ExitCode, "stdout": result.Stdout, "stderr": result.Stderr})
	}
	return err
}

func (r *script) tryProcess(ctx context.Context, s step, process *niceeval.Process) (err error) {
	var value any
	switch s.Do {
	case "stdin":
		if _, err = io.WriteString(process.Stdin, s.Text); err == nil && s.Close {
			err = process.Stdin.Close()
		}
		return err
	case "kill":
		return process.Kill()
	case "readline":
		if value, err = process.Stdout.ReadLine(ctx); err == io.EOF {
			value, err = nil, nil
		}
	case "wait":
		value, err = process.Wait(ctx)
	}
	if err == nil {
		r.add(value)
	}
	return err
}
