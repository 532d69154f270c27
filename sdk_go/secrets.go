package niceeval

import (
	"slices"
	"strings"
	"sync"
)

// secrets are an attempt's masked values, in the order that they were given.
type secrets struct {
	mu     sync.Mutex
	values []string
}

// add says whether the secret is new.
func (s *secrets) add(secret string) bool {
	secret = strings.ToValidUTF8(secret, "\uFFFD")
	s.mu.Lock()
	defer s.mu.Unlock()
	if secret == "" || slices.Contains(s.values, secret) {
		return false
	}
	s.values = append(s.values, secret)
	return true
}

func (s *secrets) from(first int) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.values[first:])
}

// hide masks the secrets in text for the Teardown stream, which cannot announce them.
func (s *secrets) hide(text string) string {
	values := s.from(0)
	slices.SortFunc(values, func(a, b string) int { return len(b) - len(a) })
	for _, secret := range values {
		text = strings.ReplaceAll(text, secret, "***")
	}
	return text
}
