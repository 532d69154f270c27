package niceeval

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"niceeval.invalid/sdk/internal/pb"
)

func (r *runner) nextCall() *pb.SandboxCall { return must(r.lease.Recv()).GetSandbox() }

func (r *runner) reply(to *pb.SandboxCall, reply *pb.SandboxReply) {
	reply.Id = to.Id
	r.tell(&pb.SetupRequest{Kind: &pb.SetupRequest_Sandbox{Sandbox: reply}})
}

func stdout(data []byte) *pb.SandboxReply {
	return &pb.SandboxReply{Kind: &pb.SandboxReply_Stdout{Stdout: data}}
}

// running starts a turn that runs one command, and gives what came of it.
func running(t *testing.T) (*runner, chan error) {
	ended := make(chan error, 1)
	r := open(t, doing(func(ctx context.Context, c *AgentContext) {
		_, err := c.Sandbox.Shell(ctx, "yes", AsRoot(), WithEnv(map[string]string{"A\xff": "b\xff"}))
		ended <- err
	}))
	r.begin("")
	return r, ended
}

func TestEndlessOutputFailsItsCallAndKillsTheProcess(t *testing.T) {
	r, ended := running(t)
	exec := r.nextCall()
	equal(t, exec.GetExec().AsRoot, true)
	equal(t, exec.GetExec().Env["A\uFFFD"], "b\uFFFD")
	for range maxUnread/maxPiece + 1 {
		r.reply(exec, stdout(make([]byte, maxPiece)))
	}
	equal(t, errors.Is(receive(t, ended), errOverflow), true)
	equal(t, r.nextCall().GetKill() != nil, true)
}

func TestCancellingATurnKillsItsCommand(t *testing.T) {
	r, ended := running(t)
	equal(t, r.nextCall().GetExec().Turn, 1)
	r.cancel(1)
	equal(t, errors.Is(receive(t, ended), context.Canceled), true)
	equal(t, r.nextCall().GetKill() != nil, true)
}

func TestACallEndsWithTheLease(t *testing.T) {
	r, ended := running(t)
	r.nextCall()
	r.lease.CloseSend()
	equal(t, receive(t, ended) != nil, true)
}

func TestUploadCopiesAFolder(t *testing.T) {
	local := t.TempDir()
	equal(t, errors.Join(
		os.Mkdir(filepath.Join(local, "bin"), 0o755),
		os.WriteFile(filepath.Join(local, "bin/run"), []byte("#!"), 0o755),
		os.WriteFile(filepath.Join(local, "empty"), nil, 0o644),
		os.Symlink("bin/run", filepath.Join(local, "link")),
	), nil)
	r := open(t, doing(func(ctx context.Context, c *AgentContext) { equal(t, c.Sandbox.Upload(ctx, local, "to"), nil) }))
	turn := r.begin("")
	for _, want := range []string{"to/bin/run #! true", "to/empty  false", "to/link #! true"} {
		call := r.nextCall()
		write := call.GetWriteFile()
		equal(t, fmt.Sprintf("%s %s %v", write.Path, write.Data, write.Executable), want)
		r.reply(call, &pb.SandboxReply{Kind: &pb.SandboxReply_Done{Done: &pb.Done{}}})
	}
	equal(t, gather(turn).Failure, nil)
}

func TestACancelledReadLosesNothing(t *testing.T) {
	var output Output
	output.add([]byte("one\r\ntw"))
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	equal(t, must(output.ReadLine(cancelled)), "one")
	_, err := output.ReadLine(cancelled)
	equal(t, err, context.Canceled)
	output.add([]byte("o\nthe rest"))
	output.end(nil)
	equal(t, must(output.ReadLine(t.Context())), "two")
	equal(t, string(must(io.ReadAll(&output))), "the rest")
	_, err = output.ReadLine(t.Context())
	equal(t, err, io.EOF)
}
