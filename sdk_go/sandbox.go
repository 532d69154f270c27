package niceeval

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"sync"
	"sync/atomic"

	"niceeval.invalid/sdk/internal/pb"
)

// A Sandbox is the attempt's own machine, which the runner hosts. Relative paths start at Workdir.
//
// A missing file or program gives an error that is [fs.ErrNotExist]. A call that the runner does
// not know, or any call when the attempt has no sandbox, gives [errors.ErrUnsupported].
type Sandbox struct {
	ID      string
	Workdir string
	Home    string
	// Network is "open", "none", or "model" when a model is reached only through [AgentContext.Gateway].
	Network string

	lease  *writer[*pb.SetupResponse]
	absent bool

	mu     sync.Mutex
	lastID uint64
	calls  map[uint64]*call
	// down is why no call can be made.
	down error
}

var networks = map[pb.SandboxNetwork]string{
	pb.SandboxNetwork_SANDBOX_NETWORK_UNSPECIFIED: "open",
	pb.SandboxNetwork_SANDBOX_NETWORK_NONE:        "none",
}

func newSandbox(info *pb.SandboxInfo, lease *writer[*pb.SetupResponse]) *Sandbox {
	s := &Sandbox{ID: info.GetId(), Workdir: info.GetWorkdir(), Home: info.GetHome(), lease: lease, calls: map[uint64]*call{}}
	s.absent = info == nil
	s.Network = cmp.Or(networks[info.GetNetwork()], "model")
	return s
}

// ReadFile returns a file's content, of up to 64 MiB.
func (s *Sandbox) ReadFile(ctx context.Context, name string) ([]byte, error) {
	c, err := s.ask(ctx, &pb.SandboxCall{Kind: &pb.SandboxCall_ReadFile{ReadFile: &pb.ReadFile{Path: name}}})
	if err != nil {
		return nil, fmt.Errorf("sandbox: read %s: %w", name, err)
	}
	return c.stdout.unread(), nil
}

// WriteFile replaces a file, and creates missing folders. Of perm, only whether it lets anyone
// execute the file counts.
func (s *Sandbox) WriteFile(ctx context.Context, name string, data []byte, perm fs.FileMode) error {
	for i, piece := range pieces(data) {
		write := &pb.WriteFile{Path: name, Data: piece, Append: i > 0, Executable: perm&0o111 != 0}
		if _, err := s.ask(ctx, &pb.SandboxCall{Kind: &pb.SandboxCall_WriteFile{WriteFile: write}}); err != nil {
			return fmt.Errorf("sandbox: write %s: %w", name, err)
		}
	}
	return nil
}

// Upload copies a file of the adapter's machine to the path to, or a folder's files to beneath it.
// A link to a file is copied as that file.
func (s *Sandbox) Upload(ctx context.Context, local, to string) error {
	root, err := filepath.EvalSymlinks(local)
	if err != nil {
		return fmt.Errorf("sandbox: upload: %w", err)
	}
	return filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := os.Stat(name)
		if err != nil {
			return err
		}
		if !info.Mode().IsRegular() {
			return fmt.Errorf("sandbox: upload %s: it is neither a file nor a link to one", name)
		}
		data, err := os.ReadFile(name)
		if err != nil {
			return err
		}
		relative, err := filepath.Rel(root, name)
		if err != nil {
			return err
		}
		return s.WriteFile(ctx, path.Join(to, filepath.ToSlash(relative)), data, info.Mode())
	})
}

// A call is one request to the sandbox, and what has come back so far.
type call struct {
	id             uint64
	stdout, stderr Output
	// exitCode, gateway and err are set before done is closed.
	done     chan struct{}
	exitCode int
	gateway  atomic.Pointer[pb.Gateway]
	err      error
}

func (s *Sandbox) begin(ctx context.Context, request *pb.SandboxCall) (*call, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if s.absent && request.GetOpenGateway() == nil {
		return nil, &sandboxError{"this attempt has no sandbox; set Agent.Sandbox", errors.ErrUnsupported}
	}
	s.mu.Lock()
	if s.down != nil {
		defer s.mu.Unlock()
		return nil, s.down
	}
	s.lastID++
	c := &call{id: s.lastID, done: make(chan struct{})}
	s.calls[c.id] = c
	s.mu.Unlock()
	err := s.write(c, request)
	if err != nil {
		s.finish(c.id, 0, err)
	}
	return c, err
}

// ask makes a call and waits for its end.
func (s *Sandbox) ask(ctx context.Context, request *pb.SandboxCall) (*call, error) {
	c, err := s.begin(ctx, request)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { s.finish(c.id, 0, context.Cause(ctx)) })()
	<-c.done
	return c, c.err
}

func (s *Sandbox) write(c *call, request *pb.SandboxCall) error {
	request.Id = c.id
	// gRPC would end the whole lease over one message that is too big.
	if err := checkSize(request); err != nil {
		return errors.New("the call is over 64 MiB; pass long text as input or in a file")
	}
	return s.lease.write(&pb.SetupResponse{Kind: &pb.SetupResponse_Sandbox{Sandbox: request}})
}

func (s *Sandbox) kill(c *call) error {
	return s.write(c, &pb.SandboxCall{Kind: &pb.SandboxCall_Kill{Kill: &pb.Kill{}}})
}

// deliver hands a reply to its call. It never blocks, since all calls share the lease's one reader.
func (s *Sandbox) deliver(reply *pb.SandboxReply) {
	s.mu.Lock()
	c := s.calls[reply.GetId()]
	s.mu.Unlock()
	if c == nil {
		return
	}
	fits := true
	switch kind := reply.Kind.(type) {
	case *pb.SandboxReply_Stdout:
		fits = c.stdout.add(kind.Stdout)
	case *pb.SandboxReply_Data:
		fits = c.stdout.add(kind.Data)
	case *pb.SandboxReply_Stderr:
		fits = c.stderr.add(kind.Stderr)
	case *pb.SandboxReply_ExitCode:
		s.finish(c.id, int(kind.ExitCode), nil)
	case *pb.SandboxReply_Done:
		s.finish(c.id, 0, nil)
	case *pb.SandboxReply_Gateway:
		c.gateway.Store(kind.Gateway)
		s.finish(c.id, 0, nil)
	case *pb.SandboxReply_Error:
		s.finish(c.id, 0, &sandboxError{kind.Error.GetMessage(), errorKinds[kind.Error.GetCode()]})
	}
	if !fits {
		s.finish(c.id, 0, errOverflow)
		go s.kill(c)
	}
}

// finish ends a call, unless it has ended.
func (s *Sandbox) finish(id uint64, exitCode int, err error) {
	s.mu.Lock()
	c := s.calls[id]
	delete(s.calls, id)
	s.mu.Unlock()
	if c != nil {
		c.end(exitCode, err)
	}
}

func (c *call) end(exitCode int, err error) {
	c.exitCode, c.err = exitCode, err
	c.stdout.end(err)
	c.stderr.end(err)
	close(c.done)
}

// disconnect fails every open call and every later one.
func (s *Sandbox) disconnect() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.down = errStreamEnded
	for _, c := range s.calls {
		c.end(0, s.down)
	}
	clear(s.calls)
}

var errorKinds = map[pb.SandboxErrorCode]error{
	pb.SandboxErrorCode_SANDBOX_ERROR_CODE_NOT_FOUND:   fs.ErrNotExist,
	pb.SandboxErrorCode_SANDBOX_ERROR_CODE_UNSUPPORTED: errors.ErrUnsupported,
}

type sandboxError struct {
	message string
	kind    error
}

func (e *sandboxError) Error() string { return e.message }
func (e *sandboxError) Unwrap() error { return e.kind }
