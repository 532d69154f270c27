package niceeval

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/quick"

	"niceeval.invalid/sdk/internal/pb"
)

// approvals drives a real HTTP stream that asks twice, and says on the channel how each run ended.
func approvals(t *testing.T) (*runner, chan error) {
	proceed, ended := make(chan string, 1), make(chan error, 2)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for _, id := range []string{"first", "second"} {
			fmt.Fprintf(w, "data: before %s\n\nevent: ask\ndata: %[1]s\n\n", id)
			w.(http.Flusher).Flush()
			select {
			case answer := <-proceed:
				fmt.Fprintf(w, "data: %s\n\n", answer)
			case <-r.Context().Done():
				return
			}
		}
	}))
	t.Cleanup(server.Close)
	return open(t, Agent{Send: Drive(func(ctx context.Context, c *AgentContext, _ Input, ask Ask) (_ Turn, err error) {
		defer func() { ended <- err }()
		response := must(http.DefaultClient.Do(must(http.NewRequestWithContext(ctx, "GET", server.URL, nil))))
		defer response.Body.Close()
		for frame, err := range ReadSSE(response.Body) {
			if err != nil {
				return Turn{}, err
			}
			if frame.Event == "message" {
				c.Emit(Message{Text: frame.Data})
				continue
			}
			in, err := ask(InputRequested{ID: frame.Data})
			if err != nil {
				return Turn{}, err
			}
			if c.Log("answered"); in.Responses[0].Text != "hang" {
				proceed <- in.Responses[0].Text
			}
		}
		return Turn{}, nil
	})}), ended
}

func answer(text string) *pb.InputResponse {
	return &pb.InputResponse{Answer: &pb.InputResponse_Text{Text: text}}
}

func TestDriveReadsOnFromTheSameStream(t *testing.T) {
	r, ended := approvals(t)
	turn := r.send("go")
	equal(t, turn.End.GetStatus(), pb.TurnStatus_TURN_STATUS_WAITING)
	equal(t, turn.Events[1].GetInputRequested().GetId(), "first")
	equal(t, texts(r.send("", answer("yes"))), "yes|before second")
	turn = r.send("", answer("no"))
	equal(t, texts(turn), "no")
	equal(t, turn.End.GetStatus(), pb.TurnStatus_TURN_STATUS_COMPLETED)
	equal(t, receive(t, ended), nil)
}

func TestDriveDropsAStreamThatIsNotAnswered(t *testing.T) {
	r, ended := approvals(t)
	r.send("go")
	equal(t, texts(r.send("something else")), "before first")
	equal(t, errors.Is(receive(t, ended), ErrNotAnswered), true)
	equal(t, r.teardown(), "")
	equal(t, errors.Is(receive(t, ended), context.Canceled), true)
}

func TestDriveStopsWhenALaterTurnIsCancelled(t *testing.T) {
	r, ended := approvals(t)
	r.send("go")
	turn := r.begin("", answer("hang"))
	must(turn.Recv())
	r.cancel(2)
	equal(t, gather(turn).End.GetStatus(), pb.TurnStatus_TURN_STATUS_CANCELLED)
	equal(t, errors.Is(receive(t, ended), context.Canceled), true)
}

func TestDeltasKeepTheOrderThatThingsBegan(t *testing.T) {
	var d Deltas
	d.Thinking("hm")
	d.Text("Let ")
	d.Thinking("")
	d.Text("me")
	d.Call("a", "add", `{"n":`)
	d.Call("b", "cut", `{"n`)
	d.Call("a", "", `1`)
	d.Call("", "", `}`)
	d.Call("c", "bare", "")
	d.Text("Done")
	equal(t, fmt.Sprintf("%s", d.Flush()), `[{hm} { Let me} {a add  {"n":1} []} {b cut  {"n []} {c bare   []} { Done}]`)
	equal(t, len(d.Flush()), 0)
}

func TestDeltasJoinHoweverTheTextIsSplit(t *testing.T) {
	equal(t, quick.Check(func(fragments []string) bool {
		var d Deltas
		d.Text(">")
		for _, fragment := range fragments {
			d.Text(fragment)
		}
		events := d.Flush()
		return len(events) == 1 && events[0] == Message{Text: ">" + strings.Join(fragments, "")}
	}, nil), nil)
}

func TestSSEReportsABrokenConnection(t *testing.T) {
	long := strings.Repeat("x", maxPiece)
	var seen []any
	for frame, err := range ReadSSE(io.MultiReader(strings.NewReader("data: "+long+"\n\ndata: cut"), iotest.ErrReader(io.ErrClosedPipe))) {
		seen = append(seen, frame.Data == long, errors.Is(err, io.ErrClosedPipe))
	}
	equal(t, fmt.Sprint(seen), "[true false false true]")
}

func TestSSEVectors(t *testing.T) {
	var vectors []struct {
		Name   string
		Chunks []string
		Frames []SSEFrame
	}
	equal(t, json.Unmarshal(must(os.ReadFile("../tests/vectors/sse.json")), &vectors), nil)
	equal(t, len(vectors) > 0, true)
	for _, vector := range vectors {
		var chunks []io.Reader
		for _, chunk := range vector.Chunks {
			chunks = append(chunks, strings.NewReader(chunk))
		}
		bytewise := iotest.OneByteReader(strings.NewReader(strings.Join(vector.Chunks, "")))
		for _, body := range []io.Reader{io.MultiReader(chunks...), bytewise} {
			var frames []SSEFrame
			for frame, err := range ReadSSE(body) {
				frames = append(frames, must(frame, err))
			}
			if !slices.Equal(frames, vector.Frames) {
				t.Errorf("%s: got %q, want %q", vector.Name, frames, vector.Frames)
			}
		}
	}
}

func TestSSERefusesAnEndlessFrame(t *testing.T) {
	var last error
	for _, err := range ReadSSE(strings.NewReader(strings.Repeat("data: "+strings.Repeat("x", maxPiece)+"\n", 65) + "\n")) {
		last = err
	}
	contains(t, fmt.Sprint(last), "over 64 MiB")
}
