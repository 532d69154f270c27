package niceeval

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"runtime"
	"runtime/debug"
	"time"

	"niceeval.invalid/sdk/internal/pb"
)

// A RetryableError asks the runner to start the attempt over. Return one, wrapped or not, only
// when a fresh attempt may well succeed and is safe to run, as after a rate limit.
type RetryableError struct {
	Err error
	// After is how long the runner should wait first. 0 leaves that to the runner.
	After time.Duration
}

// Retryable wraps err in a [RetryableError].
func Retryable(err error, after time.Duration) error {
	return &RetryableError{Err: err, After: after}
}

// Error returns the message of the wrapped error.
func (e *RetryableError) Error() string { return fmt.Sprint(e.Err) }

// Unwrap returns the wrapped error.
func (e *RetryableError) Unwrap() error { return e.Err }

// A located error knows where in the author's code it came from.
type located struct {
	error
	stack string
}

func (e located) Unwrap() error { return e.error }

func locate(err error) error { return located{err, string(debug.Stack())} }

// protect runs call, which calls the author's function fn, and turns a panic into an error. It
// takes a goroutine of its own, because nothing can recover from runtime.Goexit.
func protect(fn any, call func() error) error {
	result := make(chan error, 1)
	go func() {
		var err error
		returned := false
		defer func() {
			if value := recover(); value != nil {
				err = locate(fmt.Errorf("panic: %v", value))
			} else if !returned {
				err = locate(errors.New("runtime.Goexit was called"))
			}
			result <- err
		}()
		if err = call(); err != nil && !errors.As(err, new(located)) {
			err = located{err, origin(fn, err)}
		}
		returned = true
	}()
	return <-result
}

// origin stands in for a stack, which Go's errors lack unless %+v prints one.
func origin(fn any, err error) string {
	function := runtime.FuncForPC(reflect.ValueOf(fn).Pointer())
	file, line := function.FileLine(function.Entry())
	return fmt.Sprintf("%T: %+v\nreturned by %s\n\t%s:%d", err, err, function.Name(), file, line)
}

func failure(err error) *pb.Failure {
	message := &pb.Failure{Message: cut(fmt.Sprint(err))}
	if where, ok := errors.AsType[located](err); ok {
		message.Stack = cut(where.stack)
	}
	if retry, ok := errors.AsType[*RetryableError](err); ok && retry != nil {
		message.Retryable = true
		message.RetryAfterMs = uint32(min(max(retry.After.Milliseconds(), 0), math.MaxUint32))
	}
	return message
}
