package niceeval

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const (
	maxMessage = 64 << 20
	// maxValue leaves room for the message around one event or one turn's data.
	maxValue = maxMessage - 1<<10
	// maxPiece bounds a batch of events, a piece of a file and a line of the log.
	maxPiece = 1 << 20
)

// JSON is one JSON text. Empty means absent, which differs from null.
type JSON []byte

// Decode stores the value in v, and leaves v alone if the value is absent. A number that lands in
// an interface is a [json.Number], so that big integers stay exact.
func (j JSON) Decode(v any) error {
	if len(j) == 0 {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(j))
	decoder.UseNumber()
	return decoder.Decode(v)
}

// MarshalJSON returns the text itself, or null if it is absent.
func (j JSON) MarshalJSON() ([]byte, error) {
	if len(j) == 0 {
		return []byte("null"), nil
	}
	return j, nil
}

// UnmarshalJSON keeps a copy of the text.
func (j *JSON) UnmarshalJSON(text []byte) error {
	*j = bytes.Clone(text)
	return nil
}

// encode gives the content of a *_json field.
func encode(value any) (string, error) {
	if raw, ok := value.(json.RawMessage); ok {
		value = JSON(raw)
	}
	if raw, ok := value.(JSON); value == nil || ok && len(raw) == 0 {
		return "", nil
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return strings.TrimSuffix(text.String(), "\n"), err
}

// enum looks up a lower-case name among a proto enum's values. The empty name gives zero.
func enum[E ~int32, S ~string](values map[string]int32, prefix string, name S, zero E) (E, error) {
	if name == "" {
		return zero, nil
	}
	number := values[prefix+"_"+strings.ToUpper(string(name))]
	if number == 0 {
		return 0, fmt.Errorf("%q is not a %T; use one of its constants", name, name)
	}
	return E(number), nil
}

func checkSize(message proto.Message) error {
	if size := proto.Size(message); size > maxValue {
		return fmt.Errorf("it takes %d bytes, and a message holds 64 MiB; shorten it, or pass it to Attach", size)
	}
	return nil
}

// cut shortens text that is only for people to read.
func cut(text string) string {
	if len(text) <= maxPiece {
		return text
	}
	return fmt.Sprintf("%s… (%d more bytes)", text[:maxPiece], len(text)-maxPiece)
}

// repaired replaces invalid UTF-8 throughout a message, which protobuf would refuse to encode.
func repaired[M proto.Message](message M) M {
	repair(message.ProtoReflect())
	return message
}

func repair(message protoreflect.Message) {
	message.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.IsMap():
			entries := value.Map()
			entries.Range(func(key protoreflect.MapKey, entry protoreflect.Value) bool {
				if !utf8.ValidString(key.String()) || !utf8.ValidString(entry.String()) {
					entries.Clear(key)
					entries.Set(repairValue(field.MapKey(), key.Value()).MapKey(), repairValue(field.MapValue(), entry))
				}
				return true
			})
		case field.IsList():
			for list, i := value.List(), 0; i < list.Len(); i++ {
				list.Set(i, repairValue(field, list.Get(i)))
			}
		default:
			message.Set(field, repairValue(field, value))
		}
		return true
	})
}

func repairValue(field protoreflect.FieldDescriptor, value protoreflect.Value) protoreflect.Value {
	switch field.Kind() {
	case protoreflect.MessageKind:
		repair(value.Message())
	case protoreflect.StringKind:
		if text := value.String(); !utf8.ValidString(text) {
			return protoreflect.ValueOfString(strings.ToValidUTF8(text, "\uFFFD"))
		}
	}
	return value
}

var errStreamEnded = errors.New("niceeval: the attempt has ended")

// A writer lets many goroutines share a gRPC stream, and outlive its handler.
type writer[M proto.Message] struct {
	mu   sync.Mutex
	send func(M) error
}

func (w *writer[M]) write(message M) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.send == nil {
		return errStreamEnded
	}
	return w.send(repaired(message))
}

func (w *writer[M]) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.send = nil
}
