package niceeval

import (
	"slices"
	"sync"
)

// A Session is one line of conversation. It is the same on each of its turns, and fresh for a new one.
type Session struct {
	// State is the author's own. Turns of a session never overlap, so it needs a lock only if
	// the author's goroutines share it.
	State map[string]any

	mu      sync.Mutex
	id      string
	history []any
	held    any
	paused  *drive
}

func newSession() *Session { return &Session{State: map[string]any{}} }

// ID is the agent's own id for this conversation, or "" until one is captured.
func (s *Session) ID() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.id
}

// Capture records the agent's id for this conversation. The first value that is not empty stays.
func (s *Session) Capture(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.id == "" {
		s.id = id
	}
}

// History returns a copy of what was committed, for an agent that is sent it all on each turn.
func (s *Session) History() []any {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.history)
}

// Commit appends to the history.
func (s *Session) Commit(items ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.history = append(s.history, items...)
}

// Hold keeps a value, such as a half-read stream, for a later turn. It replaces what was held.
// An [io.Closer] that is never taken is closed when the attempt ends.
func (s *Session) Hold(value any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.held = value
}

// Take returns what is held, once, and otherwise nil.
func (s *Session) Take() any {
	s.mu.Lock()
	defer s.mu.Unlock()
	value := s.held
	s.held = nil
	return value
}
