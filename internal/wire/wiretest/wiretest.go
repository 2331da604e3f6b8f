// Package wiretest has what the tests of the protocols share.
package wiretest

import (
	"bytes"
	"errors"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/seawall-go/seawall/internal/dialect"
	"github.com/seawall-go/seawall/internal/sse"
	"github.com/seawall-go/seawall/internal/wire"
)

// Home and Away are two targets of different origins.
var (
	Home = wire.Target{Origin: "https://home.test/v1", Model: "m"}
	Away = wire.Target{Origin: "https://away.test/v1", Model: "m"}
)

// A Turn is the first choice of a reply.
type Turn struct {
	wire.Message
	FinishReason string
	Usage        wire.Usage
	// Raw has the event of each delta that had one.
	Raw []string
}

func (t *Turn) add(d wire.Delta) {
	t.Role = "assistant"
	t.Content += d.Text
	t.Reasoning += d.Reasoning
	t.Refusal += d.Refusal
	if d.FinishReason != "" {
		t.FinishReason = d.FinishReason
	}
	if d.Private != nil {
		t.Private = d.Private
	}
	if d.Raw != nil {
		t.Raw = append(t.Raw, string(d.Raw))
	}
	for _, c := range d.ToolCalls {
		if c.Index == len(t.ToolCalls) {
			t.ToolCalls = append(t.ToolCalls, wire.ToolCall{})
		}
		call := &t.ToolCalls[c.Index]
		call.ID += c.ID
		call.Name += c.Name
		call.Arguments += c.Arguments
	}
}

// Whole reads a whole reply from [Home].
func Whole(p wire.Protocol, body string) (t Turn, err error) {
	reply, err := p.Decode([]byte(body), Home)
	if err == nil {
		t.add(reply.Choices[0])
		t.Usage = reply.Usage
	}
	return t, err
}

// Streamed reads the events of a stream from [Home]. With an error it returns what
// had been passed on.
func Streamed(p wire.Checker, events ...string) (Turn, error) {
	return Follow(p.NewStream(wire.StreamOptions{From: Home, Limit: 1 << 20}), events...)
}

// Follow gives s the events as a client would.
func Follow(s wire.Stream, events ...string) (t Turn, err error) {
	take := func() {
		for _, d := range s.Take() {
			t.add(d)
		}
		t.Usage = s.Usage()
	}
	for _, data := range events {
		output, last, err := s.Event(sse.Event{Data: []byte(data)})
		if err != nil {
			return t, err
		}
		if last {
			break
		}
		if output {
			take()
		}
	}
	if err := s.End(); err != nil {
		return t, err
	}
	take()
	return t, nil
}

// WantJSON compares two texts as JSON, in which no name may be repeated.
func WantJSON(t testing.TB, got []byte, want string) {
	t.Helper()
	g := jsontext.Value(bytes.Clone(got))
	w := jsontext.Value(want)
	if err := errors.Join(g.Canonicalize(), w.Canonicalize()); err != nil || !bytes.Equal(g, w) {
		t.Errorf("%v\n got %s\nwant %s", err, g, w)
	}
}

// WantField checks one field of the body that asks to for r. An empty want means
// that the field is absent.
func WantField(t testing.TB, p wire.Protocol, r wire.Request, to wire.Target, name, want string) {
	t.Helper()
	body, err := p.Encode(&r, to)
	if err != nil || !jsontext.Value(body).IsValid() {
		t.Fatalf("%s, %v", body, err)
	}
	if got := wire.Member(body, name); got != nil || want != "" {
		WantJSON(t, got, want)
	}
}

// Reported stands for any *dialect.Failure in [Is].
var Reported = errors.New("reported by the provider") //nolint:revive,staticcheck // it names a kind, and is never returned

// Is is errors.Is that also knows [Reported].
func Is(err, target error) bool {
	_, reported := errors.AsType[*dialect.Failure](err)
	return errors.Is(err, target) || (reported && errors.Is(target, Reported))
}
