package wire

import (
	"iter"
	"regexp"
	"strings"
)

// Quirks is a set of ways in which a request must be changed for one server. A few
// are known by the host's name. The rest are learned: when a refusal names one,
// the call goes again with it, and if that succeeds so do the model's later calls.
type Quirks uint32

// The quirks.
const (
	// NoStreamOptions leaves out the request for a stream's usage.
	NoStreamOptions Quirks = 1 << iota
	// SaysNotStreaming sends "stream": false, for a gateway that otherwise streams.
	SaysNotStreaming
	// ShortCallIDs makes every tool call's id nine letters and digits (Mistral).
	ShortCallIDs
	// SignedCalls gives unsigned tool calls the placeholder for a thought signature
	// (Gemini).
	SignedCalls
	// ReasoningOnEveryTurn gives each assistant turn of a request with tools a
	// reasoning_content, even if it is empty (DeepSeek).
	ReasoningOnEveryTurn
	// ObjectArguments wraps the arguments of an earlier call if they are not a JSON
	// object, for a server that parses them for its chat template (llama.cpp).
	ObjectArguments
	// NoEncodingFormat leaves the format of embeddings to the server.
	NoEncodingFormat
	// SchemaSubset rewrites a schema that the server enforces into the subset that it
	// takes (Anthropic).
	SchemaSubset
	// NoEncryptedReasoning does not ask Responses for encrypted reasoning.
	NoEncryptedReasoning
	// NativeModelList asks for the list of models as Messages would, at a server that
	// takes a bearer token only for chat completions (Anthropic).
	NativeModelList
	// NoPrivate leaves out signatures and encrypted reasoning, which the server has
	// refused. That is a fault of one conversation, so it is not Lasting.
	NoPrivate
	// NoThinking leaves out the request for thinking, which Anthropic refuses in a tool
	// loop whose last turn has none of its own. It is not Lasting either.
	NoThinking
)

// Lasting are the quirks that say something of the server, and not of one call.
const Lasting = ^(NoPrivate | NoThinking)

// Has reports whether q includes quirk.
func (q Quirks) Has(quirk Quirks) bool { return q&quirk != 0 }

// All yields each quirk of q alone.
func (q Quirks) All() iter.Seq[Quirks] {
	return func(yield func(Quirks) bool) {
		for quirk := Quirks(1); quirk != 0; quirk <<= 1 {
			if q.Has(quirk) && !yield(quirk) {
				return
			}
		}
	}
}

// KnownQuirks returns the quirks of the server at a host name.
func KnownQuirks(host string) Quirks {
	switch {
	case host == "api.deepseek.com":
		return ReasoningOnEveryTurn
	case strings.HasSuffix(host, ".mistral.ai"):
		return ShortCallIDs
	case host == "generativelanguage.googleapis.com":
		return SignedCalls
	case host == "api.anthropic.com":
		return SchemaSubset | NativeModelList
	}
	return 0
}

var refusals = []struct {
	quirk   Quirks
	message *regexp.Regexp
}{
	{NoStreamOptions, regexp.MustCompile(`stream_options|include_usage`)},
	{NoEncodingFormat, regexp.MustCompile(`encoding[_ ]?format`)},
	{ShortCallIDs, regexp.MustCompile(`(tool[ _]?call[ _]?ids?\b|tool_calls\S*\.id\b).*(must be|should be|should match|length|too long|alphanumeric)`)},
	{SignedCalls, regexp.MustCompile(`(missing|require|must).*thought[_ ]?signature|thought[_ ]?signature.*(missing|required)`)},
	{ReasoningOnEveryTurn, regexp.MustCompile(`missing.*reasoning_content|reasoning_content.*(must be|missing|required)`)},
	{ObjectArguments, regexp.MustCompile(`parse.{0,20}(tool.call|function).arguments|arguments.{0,60}(must be|not).{0,20}json`)},
	{SchemaSubset, regexp.MustCompile(`additionalproperties.{0,80}false|(schema|tools\.\d).*(not supported|unsupported)`)},
	{NoEncryptedReasoning, regexp.MustCompile(`encrypted.content.{0,40}not supported|(unknown|unsupported|unrecognized|invalid).{0,40}\binclude\b`)},
	{NoPrivate, regexp.MustCompile(`(invalid|corrupt).{0,40}(signature|encrypted)|(signature|encrypted.content).{0,80}(invalid|not valid|not be (verified|decrypted))|` +
		`thinking.{0,80}cannot be modified|item with id 'rs_\w*' not found|of type 'reasoning' was provided without`)},
	{NoThinking, regexp.MustCompile(`expected .?thinking.? or .?redacted_thinking|must start with a thinking block`)},
}

// QuirksIn returns the quirks that the code and the message of a refusal ask for.
func QuirksIn(code, message string) Quirks {
	const maxSearched = 2000
	text := strings.ToLower(code + " " + message[:min(len(message), maxSearched)])
	var quirks Quirks
	for _, r := range refusals {
		if r.message.MatchString(text) {
			quirks |= r.quirk
		}
	}
	return quirks
}
