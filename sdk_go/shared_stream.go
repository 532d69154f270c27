package niceeval

import (
	"context"
	"encoding/binary"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"niceeval.invalid/sdk/internal/pb"
)

const (
	frameHeader = 9
	maxFrame    = 1 << 16
	maxBatch    = 1 << 20
	window      = 1 << 18
	// A batch costs the runner more than its frames do, so a busy stream waits a moment to fill one.
	busyCalls = 16
	linger    = 2 * time.Millisecond
)

// A carrier serves calls that come as frames on one stream. shared_stream.proto has the rules.
type carrier struct {
	pb.UnimplementedSharedStreamServiceServer
	service pb.AgentServiceServer
	// closing ends each stream as soon as it has no open call.
	closing <-chan struct{}
}

type frame struct {
	kind pb.FrameKind
	data []byte
}

// A sharedStream is one Carry call. Its mutex also guards the calls that are open on it.
type sharedStream struct {
	service   pb.AgentServiceServer
	stream    pb.SharedStreamService_CarryServer
	hasFrames chan struct{}

	mu       sync.Mutex
	open     map[uint32]*sharedCall
	outgoing [][]byte
}

func (c *carrier) Carry(stream pb.SharedStreamService_CarryServer) error {
	s := &sharedStream{service: c.service, stream: stream, hasFrames: make(chan struct{}, 1), open: map[uint32]*sharedCall{}}
	ended := make(chan error, 1)
	go func() { ended <- s.read() }()
	for closing := c.closing; ; {
		select {
		case err := <-ended:
			return err
		case <-closing:
			closing = nil
		case <-s.hasFrames:
		}
		if frames, calls := s.backlog(); calls > busyCalls && frames < calls {
			time.Sleep(linger)
		}
		for batch := s.batch(); len(batch) > 0; batch = s.batch() {
			if err := stream.Send(&pb.CarryResponse{Frames: batch}); err != nil {
				return err
			}
		}
		if frames, calls := s.backlog(); closing == nil && frames+calls == 0 {
			return status.Error(codes.Unavailable, errStopped.Error())
		}
	}
}

func (s *sharedStream) backlog() (frames, calls int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.outgoing), len(s.open)
}

func (s *sharedStream) batch() (batch []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken := 0
	for ; taken < len(s.outgoing) && len(batch) < maxBatch; taken++ {
		batch = append(batch, s.outgoing[taken]...)
	}
	s.outgoing = slices.Delete(s.outgoing, 0, taken)
	return batch
}

// put queues a frame. The caller holds the mutex.
func (s *sharedStream) put(number uint32, kind pb.FrameKind, data []byte) {
	encoded := binary.BigEndian.AppendUint32(make([]byte, 0, frameHeader+len(data)), number)
	encoded = binary.BigEndian.AppendUint32(append(encoded, byte(kind)), uint32(len(data)))
	s.outgoing = append(s.outgoing, append(encoded, data...))
	select {
	case s.hasFrames <- struct{}{}:
	default:
	}
}

func (s *sharedStream) read() error {
	for {
		batch, err := s.stream.Recv()
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		for rest := batch.Frames; len(rest) > 0; {
			if len(rest) < frameHeader {
				return status.Error(codes.InvalidArgument, "a frame's header is cut short")
			}
			size := binary.BigEndian.Uint32(rest[5:])
			if size > maxFrame || int(size) > len(rest)-frameHeader {
				return status.Error(codes.InvalidArgument, "a frame is over the limit, or is cut short")
			}
			if err := s.take(binary.BigEndian.Uint32(rest), frame{pb.FrameKind(rest[4]), rest[frameHeader:][:size]}); err != nil {
				return err
			}
			rest = rest[frameHeader+size:]
		}
	}
}

func (s *sharedStream) take(number uint32, f frame) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	call := s.open[number]
	switch {
	case f.kind == pb.FrameKind_FRAME_KIND_OPEN && call != nil:
		return status.Errorf(codes.InvalidArgument, "call %d is open already", number)
	case f.kind == pb.FrameKind_FRAME_KIND_OPEN:
		call = &sharedCall{ServerStream: s.stream, shared: s, number: number, ourWindow: window, theirWindow: window}
		call.ctx, call.cancel = context.WithCancel(s.stream.Context())
		call.changed.L = &s.mu
		s.open[number] = call
		go s.answer(call, string(f.data))
	case call == nil:
	case f.kind == pb.FrameKind_FRAME_KIND_CANCEL:
		delete(s.open, number)
		call.cancel()
	case f.kind == pb.FrameKind_FRAME_KIND_CREDIT && len(f.data) == 4:
		call.ourWindow += int(binary.BigEndian.Uint32(f.data))
		call.changed.Broadcast()
	case f.kind == pb.FrameKind_FRAME_KIND_PIECE || f.kind == pb.FrameKind_FRAME_KIND_MESSAGE:
		if call.theirWindow <= 0 {
			return status.Errorf(codes.InvalidArgument, "call %d went past its window", number)
		}
		call.theirWindow -= frameHeader + len(f.data)
		call.unread = append(call.unread, f)
		call.changed.Broadcast()
	case f.kind == pb.FrameKind_FRAME_KIND_END:
		call.halfClosed = true
		call.changed.Broadcast()
	}
	return nil
}

func (s *sharedStream) answer(call *sharedCall, name string) {
	context.AfterFunc(call.ctx, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		call.changed.Broadcast()
	})
	err := status.Error(codes.Unimplemented, "the shared stream carries Setup, Send and Teardown")
	for _, method := range pb.AgentService_ServiceDesc.Streams {
		if method.StreamName == name {
			err = method.Handler(s.service, call)
		}
	}
	ending := status.Convert(err)
	s.mu.Lock()
	defer s.mu.Unlock()
	if call.ctx.Err() == nil {
		delete(s.open, call.number)
		s.put(call.number, pb.FrameKind_FRAME_KIND_END, append([]byte{byte(ending.Code())}, strings.ToValidUTF8(ending.Message(), "?")...))
	}
	call.cancel()
}

// A sharedCall is one call on a shared stream, with its window in each direction.
type sharedCall struct {
	grpc.ServerStream
	shared *sharedStream
	number uint32
	ctx    context.Context
	cancel context.CancelFunc

	changed                                 sync.Cond
	unread                                  []frame
	halfClosed                              bool
	ourWindow, theirWindow, readSinceCredit int
}

func (c *sharedCall) Context() context.Context { return c.ctx }

func (c *sharedCall) SendMsg(message any) error {
	data, err := proto.Marshal(message.(proto.Message))
	if err != nil {
		return status.Error(codes.Internal, err.Error())
	} else if len(data) > maxMessage {
		return errTooLarge
	}
	c.shared.mu.Lock()
	defer c.shared.mu.Unlock()
	for kind := pb.FrameKind_FRAME_KIND_PIECE; kind == pb.FrameKind_FRAME_KIND_PIECE; {
		if err := c.waitUntil(func() bool { return c.ourWindow > 0 }); err != nil {
			return err
		}
		size := min(len(data), maxFrame)
		if size == len(data) {
			kind = pb.FrameKind_FRAME_KIND_MESSAGE
		}
		c.ourWindow -= frameHeader + size
		c.shared.put(c.number, kind, data[:size])
		data = data[size:]
	}
	return nil
}

func (c *sharedCall) RecvMsg(message any) error {
	var data []byte
	for {
		next, err := c.nextFrame()
		if err != nil {
			return err
		}
		if data = append(data, next.data...); len(data) > maxMessage {
			return errTooLarge
		}
		if next.kind == pb.FrameKind_FRAME_KIND_MESSAGE {
			break
		}
	}
	if err := proto.Unmarshal(data, message.(proto.Message)); err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	return nil
}

var errTooLarge = status.Error(codes.ResourceExhausted, "a message is over the limit of 64 MiB")

func (c *sharedCall) nextFrame() (frame, error) {
	c.shared.mu.Lock()
	defer c.shared.mu.Unlock()
	if err := c.waitUntil(func() bool { return len(c.unread) > 0 || c.halfClosed }); err != nil {
		return frame{}, err
	} else if len(c.unread) == 0 {
		return frame{}, io.EOF
	}
	next := c.unread[0]
	c.unread[0], c.unread = frame{}, c.unread[1:]
	if c.readSinceCredit += frameHeader + len(next.data); c.readSinceCredit >= window/2 {
		c.shared.put(c.number, pb.FrameKind_FRAME_KIND_CREDIT, binary.BigEndian.AppendUint32(nil, uint32(c.readSinceCredit)))
		c.theirWindow, c.readSinceCredit = c.theirWindow+c.readSinceCredit, 0
	}
	return next, nil
}

// waitUntil returns an error if the call ends first. The caller holds the mutex.
func (c *sharedCall) waitUntil(ready func() bool) error {
	for c.ctx.Err() == nil && !ready() {
		c.changed.Wait()
	}
	return status.FromContextError(c.ctx.Err()).Err()
}
