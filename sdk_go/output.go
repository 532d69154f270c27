package niceeval

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"sync"
)

const maxUnread = 64 << 20

var errOverflow = errors.New("more than 64 MiB of output was left unread; Spawn a process and read as it comes")

// Output is one of a process's output streams. When more than 64 MiB of it is unread, the process
// is killed and reading ends in an error.
type Output struct {
	mu     sync.Mutex
	buffer bytes.Buffer
	// searched is how much of the buffer is known to hold no newline.
	searched int
	err      error
	changed  chan struct{}
}

// Read implements [io.Reader]. It blocks until there is output or the process has ended.
func (o *Output) Read(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.buffer.Len() == 0 {
		if err := o.wait(context.Background()); err != nil {
			return 0, err
		}
	}
	o.searched = 0
	return o.buffer.Read(p)
}

// ReadLine returns the next line without its ending, and [io.EOF] after the last. If ctx ends
// first nothing is lost, so a later turn can read on.
func (o *Output) ReadLine(ctx context.Context) (string, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for bytes.IndexByte(o.buffer.Bytes()[o.searched:], '\n') < 0 {
		o.searched = o.buffer.Len()
		if err := o.wait(ctx); err == io.EOF && o.buffer.Len() > 0 {
			break
		} else if err != nil {
			return "", err
		}
	}
	o.searched = 0
	line, _ := o.buffer.ReadString('\n')
	return strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r"), nil
}

// wait gives up the lock until something changes, or says why nothing will.
func (o *Output) wait(ctx context.Context) error {
	if o.err != nil {
		return o.err
	}
	if o.changed == nil {
		o.changed = make(chan struct{})
	}
	changed := o.changed
	o.mu.Unlock()
	defer o.mu.Lock()
	select {
	case <-changed:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (o *Output) wake() {
	if o.changed != nil {
		close(o.changed)
		o.changed = nil
	}
}

// add buffers data, and says whether it fitted.
func (o *Output) add(data []byte) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.buffer.Len()+len(data) > maxUnread {
		return false
	}
	o.buffer.Write(data)
	o.wake()
	return true
}

func (o *Output) end(err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.err = err; err == nil {
		o.err = io.EOF
	}
	o.wake()
}

// unread returns what is in the buffer of a stream that has ended.
func (o *Output) unread() []byte {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.Bytes()
}
