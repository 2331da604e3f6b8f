package seawall

import (
	"cmp"
	"errors"
	"io"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/seawall-go/seawall/internal/dialect"
	"github.com/seawall-go/seawall/internal/sse"
	"github.com/seawall-go/seawall/internal/wire"
	"github.com/seawall-go/seawall/internal/wire/bedrock"
)

// relayed is an accepted reply. One of its fields is set.
type relayed struct {
	whole io.ReadCloser // a body that needs nothing more of its attempt
	open  *relay        // one that is still coming
}

// accept reads as much of a reply as it takes to know that the attempt need not be
// retried: all of a plain one, a stream up to its first output, and otherwise only
// the headers.
func (j *relayedJob) accept(a *attempt) (relayed, error) {
	status := a.reply.StatusCode
	if status == http.StatusSwitchingProtocols {
		connection := a.body
		a.body = nil // it is the caller's now
		return relayed{whole: connection}, nil
	}
	r := &relay{attempt: a, background: j.description.Background}
	// Of a compressed request it is not even known whether it asks for a stream.
	compressed := j.request.Header.Get("Content-Encoding") != ""
	if !j.generates() || compressed || status/100 != 2 || status == http.StatusNoContent {
		return relayed{open: r}, nil
	}

	encoding := a.reply.Header.Get("Content-Encoding")
	opaque := j.api.Opaque || (encoding != "" && encoding != "identity")
	switch {
	case opaque && j.info.Stream:
		if j.api.Framed {
			r.frames = &bedrock.Follower{Stream: j.newStream(a)}
		}
		return relayed{open: r}, r.awaitFirstBytes()
	case j.info.Stream:
		return j.acceptStream(r)
	}
	body, err := a.readAll(a)
	if err != nil || opaque {
		return relayed{whole: bodyOf(body)}, err
	}
	return j.inspect(a, body)
}

func (j *relayedJob) newStream(a *attempt) wire.Stream {
	return j.api.Checker.NewStream(wire.StreamOptions{Relayed: true, Choices: j.description.Size.Choices, Limit: a.call.client.cfg.maxReply})
}

func (j *relayedJob) acceptStream(r *relay) (relayed, error) {
	a := r.attempt
	stream := relayedStream{Stream: j.newStream(a), eager: j.description.Background}
	r.events = newStreamReader(a, recorder{r}, stream)

	streamed, err := r.events.isStream()
	if err != nil {
		return relayed{}, err
	}
	if !streamed {
		if _, err := io.Copy(io.Discard, r.events.src); err != nil { // the recorder keeps it
			return relayed{}, err
		}
		return j.inspect(a, r.held.Bytes())
	}
	err = r.advance()
	a.keepIfEmpty(err, r.held.Bytes())
	return relayed{open: r}, err
}

func (j *relayedJob) inspect(a *attempt, body []byte) (relayed, error) {
	usage, err := j.api.Checker.Inspect(body)
	a.usage = Usage(usage)
	a.noteRelayedAnswer(body)
	if onlyUnfamiliar(err, body) {
		err = nil
	}
	if err == nil && usage.CompletionTokens == 0 && j.decodesEmpty(body) {
		err = wire.ErrEmptyAnswer
	}
	if err == nil && j.description.Background {
		a.expectBackgroundAnswer()
	}
	a.keepIfEmpty(err, body)
	return relayed{whole: bodyOf(body)}, err
}

// decodesEmpty reports whether a typed call would take body for an empty answer.
func (j *relayedJob) decodesEmpty(body []byte) bool {
	p, typed := j.api.Checker.(wire.Protocol)
	if !typed || j.info.Operation == "embeddings" {
		return false
	}
	_, err := p.Decode(body, wire.Target{})
	return errors.Is(err, wire.ErrEmptyAnswer)
}

// noteRelayedAnswer reads from a whole reply what observers and prices need.
func (a *attempt) noteRelayedAnswer(body []byte) {
	k := a.call
	if len(k.client.cfg.observers) > 0 {
		a.responseModel = wire.String(wire.Member(body, "model"))
		if a.responseModel == "" {
			a.responseModel = wire.String(wire.Member(body, "modelVersion")) // Gemini's
		}
	}
	if a.usage.TotalTokens == 0 && k.writes() {
		a.outputBytes = bytesPerToken * wire.Estimator(nil).Content(body)
	}
}

// expectBackgroundAnswer counts an answer that is yet to be written at its limit, since
// its usage will never be seen.
func (a *attempt) expectBackgroundAnswer() {
	a.outputBytes = bytesPerToken * cmp.Or(a.call.cost.Output, unreadAnswerTokens)
}

// keepIfEmpty keeps an empty answer as if it were an error reply. It is worth a
// retry, but the SDK would accept it, so the last one is passed on.
func (a *attempt) keepIfEmpty(err error, body []byte) {
	if errors.Is(err, wire.ErrEmptyAnswer) {
		a.refusal = body
	}
}

// onlyUnfamiliar reports whether err says no more than that a sound JSON object is
// not in the shape that we know. The SDK may be newer, or more lenient.
func onlyUnfamiliar(err error, text jsontext.Value) bool {
	if !errors.Is(err, dialect.ErrMalformed) && !errors.Is(err, dialect.ErrGarbled) {
		return false
	}
	return text.Kind() == '{' && text.IsValid(dialect.Lenient)
}

// A relayedStream follows a stream that is someone else's to decode.
type relayedStream struct {
	wire.Stream
	eager bool // every event counts as output, and so is passed on at once
}

func (s relayedStream) Event(e sse.Event) (output, last bool, err error) {
	output, last, err = s.Stream.Event(e)
	if onlyUnfamiliar(err, e.Data) {
		return true, false, nil
	}
	return output || s.eager, last, err
}
