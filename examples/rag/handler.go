package main

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/limiter"
	"github.com/seawall-go/seawall/limiter/httplimit"
	"github.com/seawall-go/seawall/rag"
)

const maxBody = 256 << 10

//go:embed page.html
var page string

func routes(pipeline *rag.Pipeline, rpm int, out *log.Logger) (http.Handler, error) {
	perClient, err := limiter.NewSlidingWindow(limiter.PerMinute(rpm))
	if err != nil {
		return nil, fmt.Errorf("-rpm: %w", err)
	}
	limit, err := httplimit.New(perClient, httplimit.Options{})
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("POST /rag/query", limit.Wrap(&handler{pipeline, out}))
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.Header().Set("Content-Security-Policy",
			"default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:; connect-src 'self'")
		fmt.Fprint(w, page)
	})
	// The provider is left out of this: the service still answers without it.
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { send(w, http.StatusOK, object{"status": "ok"}) })
	return http.MaxBytesHandler(mux, maxBody), nil
}

type object = map[string]any

type handler struct {
	pipeline *rag.Pipeline
	log      *log.Logger
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	req, stream, err := parse(r)
	switch {
	case err != nil:
	case stream:
		err = h.stream(w, r, req)
	default:
		var a *rag.Answer
		a, err = h.pipeline.Query(r.Context(), req)
		if err == nil {
			send(w, http.StatusOK, h.answer(a))
		}
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		send(w, http.StatusRequestEntityTooLarge, object{"error": "the body is over 256 KiB; send less history"})
	} else if err != nil && r.Context().Err() == nil {
		send(w, http.StatusBadRequest, object{"error": err.Error()})
	}
}

func parse(r *http.Request) (req rag.Request, stream bool, err error) {
	var body struct {
		Question string                           `json:"question"`
		History  []struct{ Role, Content string } `json:"history"`
		// With real tenants, take the filter from the login, never from the client.
		Filter map[string]string `json:"filter"`
		Where  []rag.Condition   `json:"where"`
		Stream bool              `json:"stream"`
	}
	params, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return req, false, fmt.Errorf("%w; percent-encode the question, or send it as JSON", err)
	}
	// Windows tools start a file with a byte-order mark.
	raw, err := io.ReadAll(transform.NewReader(r.Body, unicode.BOMOverride(transform.Nop)))
	if err == nil && len(raw) > 0 {
		// A misspelt "filter" must not search everything.
		err = json.Unmarshal(raw, &body, json.RejectUnknownMembers(true), json.MatchCaseInsensitiveNames(true))
	}
	if err != nil {
		return req, false, fmt.Errorf(`%w; send JSON in UTF-8, like {"question": "..."}`, err)
	}
	req = rag.Request{Question: cmp.Or(body.Question, params.Get("question")), Filter: body.Filter, Where: body.Where}
	if req.Question == "" {
		return req, false, errors.New(`there is no question; add ?question=... or send {"question": "..."}`)
	}
	for _, m := range body.History {
		if m.Role != "user" && m.Role != "assistant" {
			return req, false, fmt.Errorf(`history has the role %.20q; use "user" or "assistant"`, m.Role)
		}
		req.History = append(req.History, seawall.Message{Role: m.Role, Content: m.Content})
	}
	stream, _ = strconv.ParseBool(params.Get("stream"))
	return req, stream || body.Stream || strings.Contains(r.Header.Get("Accept"), "text/event-stream"), nil
}

// stream returns an error only for a bad question, before any event, or when the
// client has left.
func (h *handler) stream(w http.ResponseWriter, r *http.Request, req rag.Request) error {
	for e, err := range h.pipeline.Stream(r.Context(), req) {
		switch {
		case err != nil:
			return err
		case e.Sources != nil:
			w.Header().Set("Content-Type", "text/event-stream")
			w.Header().Set("Cache-Control", "no-cache")
			sendEvent(w, "sources", object{"sources": sources(e.Sources)})
		case e.Reset:
			sendEvent(w, "reset", object{})
		case e.Answer != nil:
			sendEvent(w, "done", h.answer(e.Answer))
		default:
			sendEvent(w, "text", object{"text": e.Text})
		}
		if http.NewResponseController(w).Flush() != nil {
			break
		}
	}
	return nil
}

func (h *handler) answer(a *rag.Answer) object {
	reply := object{
		"answer": a.Text, "sources": sources(a.Sources), "outcome": a.Outcome,
		"partial": a.Partial, "truncated": a.Truncated, "bad_citations": a.BadCitations,
		"timings_ms": object{
			"rewrite": a.Timings.Rewrite.Milliseconds(), "retrieve": a.Timings.Retrieve.Milliseconds(), "rerank": a.Timings.Rerank.Milliseconds(),
			"generate": a.Timings.Generate.Milliseconds(), "total": a.Timings.Total.Milliseconds(),
		},
	}
	if a.Cause != nil {
		// Only its kind: the text may quote the provider, and so the prompt.
		reply["cause"] = seawall.ErrorKind(a.Cause)
		h.log.Printf("Degraded: outcome %v, partial %v, cause %s", a.Outcome, a.Partial, reply["cause"])
	}
	return reply
}

func sources(hits []rag.Hit) (list []object) {
	for _, h := range hits {
		list = append(list, object{
			"id": h.ID, "title": h.Title, "text": h.Text, "metadata": h.Metadata, "score": h.Score,
			"headings": h.Headings, "anchor": h.Anchor, "line": h.Line,
		})
	}
	return list
}

func sendEvent(w io.Writer, name string, data object) {
	fmt.Fprintf(w, "event: %s\ndata: %s\n\n", name, encode(data))
}

func send(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprintf(w, "%s\n", encode(body))
}

// encode allows invalid UTF-8, which leaves nothing here that can fail.
func encode(body object) []byte {
	text, _ := json.Marshal(body, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	return text
}
