package niceeval

import (
	"sync"

	"google.golang.org/protobuf/proto"

	"niceeval.invalid/sdk/internal/pb"
)

// maxQueued is how many bytes may wait for a slow runner before Emit blocks.
const maxQueued = 8 << 20

// An outbox batches a turn's reports: whatever piles up during one write goes out in the next.
type outbox struct {
	mu       sync.Mutex
	changed  sync.Cond
	batches  []*pb.SendResponse
	lastSize int
	queued   int
	closed   bool
}

func newOutbox() *outbox {
	o := &outbox{}
	o.changed.L = &o.mu
	return o
}

// put queues one part. A part with an end or a failure is the last.
func (o *outbox) put(part *pb.SendResponse) {
	size := proto.Size(part)
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.queued > maxQueued {
		o.changed.Wait()
	}
	if len(o.batches) == 0 || o.lastSize+size > maxPiece {
		o.batches, o.lastSize = append(o.batches, &pb.SendResponse{}), 0
	}
	batch := o.batches[len(o.batches)-1]
	batch.Events = append(batch.Events, part.Events...)
	batch.Logs = append(batch.Logs, part.Logs...)
	batch.Artifacts = append(batch.Artifacts, part.Artifacts...)
	batch.Secrets = append(batch.Secrets, part.Secrets...)
	batch.AddedUsage = append(batch.AddedUsage, part.AddedUsage...)
	if len(part.Usage) > 0 {
		batch.Usage = part.Usage
	}
	batch.End, batch.Failure = part.End, part.Failure
	o.closed = part.End != nil || part.Failure != nil
	o.lastSize += size
	o.queued += size
	o.changed.Broadcast()
}

// pump writes batches until the last. After a failed write it discards them, so put never hangs.
func (o *outbox) pump(send func(*pb.SendResponse) error) (err error) {
	for {
		o.mu.Lock()
		for len(o.batches) == 0 {
			o.changed.Wait()
		}
		batches, last := o.batches, o.closed
		o.batches, o.queued = nil, 0
		o.changed.Broadcast()
		o.mu.Unlock()
		for _, batch := range batches {
			if err == nil {
				err = send(batch)
			}
		}
		if last {
			return err
		}
	}
}
