// Package api tells, from someone else's HTTP request, which of the providers'
// APIs it calls: the protocol to check it by, and what shares its breaker.
package api

import (
	"net/http"
	"path"
	"strings"

	"github.com/seawall-go/seawall/internal/wire"
	"github.com/seawall-go/seawall/internal/wire/anthropic"
	"github.com/seawall-go/seawall/internal/wire/chat"
	"github.com/seawall-go/seawall/internal/wire/gemini"
	"github.com/seawall-go/seawall/internal/wire/responses"
)

// An API is what a request's method and address say of it.
type API struct {
	// Operation is its name in telemetry.
	Operation string
	// Checker reads its requests and replies. It is nil for "other".
	Checker wire.Checker
	// Opaque says that its good replies are in a form that Checker cannot read.
	Opaque bool
	// Framed says that this form is Bedrock's binary event stream.
	Framed bool
	// Resource tells apart what fails apart at one host, besides the model: an Azure
	// deployment, or for "other" the path without its ids. It may be empty.
	Resource string
	// Deployment is the Azure deployment in the path, if any. It stands for the
	// model when the body names none.
	Deployment string
}

// Of returns the API that r calls. It does not touch the body.
func Of(r *http.Request) API {
	p := strings.TrimRight(r.URL.Path, "/")
	if r.Method == http.MethodPost {
		if a, ok := generation(p, r); ok {
			_, rest, _ := strings.Cut(p, "/deployments/")
			a.Deployment, _, _ = strings.Cut(rest, "/")
			a.Resource = a.Deployment
			return a
		}
	}
	return API{Operation: "other", Resource: withoutIDs(p)}
}

// generation returns the API at path p if it makes a model work. Any prefix may
// come first, since gateways and clouds add their own.
func generation(p string, r *http.Request) (API, bool) {
	messages := API{Operation: "chat", Checker: anthropic.Protocol{}}
	content := API{Operation: "generate_content", Checker: gemini.Checker{}}

	last := path.Base(p)
	if colon := strings.LastIndexByte(last, ':'); colon >= 0 {
		switch last[colon+1:] {
		case "generateContent":
			return content, true
		case "streamGenerateContent":
			content.Opaque = r.URL.Query().Get("alt") != "sse" // one JSON array, in pieces
			return content, true
		case "embedContent", "batchEmbedContents":
			return API{Operation: "embeddings", Checker: gemini.Checker{}}, true
		case "rawPredict", "streamRawPredict":
			return messages, strings.Contains(p, "/publishers/anthropic/") && last[:colon] != "count-tokens"
		}
		return API{}, false
	}

	switch last {
	case "completions":
		return API{Operation: "chat", Checker: chat.Protocol{}}, strings.HasSuffix(p, "/chat/completions")
	case "embeddings":
		return API{Operation: "embeddings", Checker: chat.Protocol{}}, true
	case "responses":
		return API{Operation: "responses", Checker: responses.Protocol{}}, true
	case "messages":
		// OpenAI's /threads/ID/messages stores a message, and must not be sent twice.
		return messages, strings.HasSuffix(p, "/v1/messages") || r.Header.Get("Anthropic-Version") != ""
	case "invoke", "invoke-with-response-stream":
		// Bedrock streams binary frames, and gives each vendor's models their own JSON.
		claude := strings.Contains(p, "anthropic.") || strings.Contains(p, "inference-profile/")
		messages.Framed = last != "invoke"
		messages.Opaque = messages.Framed || !claude
		return messages, strings.Contains(p, "/model/")
	}
	return API{}, false
}

// withoutIDs replaces by * each segment of a path that names one object among
// many, so that all files, say, share one breaker. A model's name is kept.
func withoutIDs(p string) string {
	const maxSegments, maxLength = 16, 256
	segments := strings.Split(p[:min(len(p), maxLength)], "/")
	segments = segments[:min(len(segments), maxSegments)]
	previous := ""
	for i, segment := range segments {
		isModel := previous == "deployments" || previous == "model" || previous == "models"
		if !isModel && isID(segment) {
			segments[i] = "*"
		}
		previous = segment
	}
	return strings.Join(segments, "/")
}

// isID reports whether a segment is more than a version, such as v1beta, or a few
// lower-case words, such as count_tokens.
func isID(segment string) bool {
	const longestName = 24
	if len(segment) > 1 && len(segment) <= len("v1alpha1") && segment[0] == 'v' {
		return false
	}
	return len(segment) > longestName || strings.ContainsFunc(segment, func(r rune) bool {
		return (r >= '0' && r <= '9') || (r >= 'A' && r <= 'Z')
	})
}
