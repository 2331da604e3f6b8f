package rag

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/answer"
	"github.com/seawall-go/seawall/rag/internal/ingest"
	"github.com/seawall-go/seawall/rag/internal/terms"
	"github.com/seawall-go/seawall/rag/internal/where"
)

// A Request is a question to answer.
type Request struct {
	Question string
	// History is the conversation so far, oldest first. It goes to the model, and
	// helps the search only with Options.Rewrite.
	History []seawall.Message
	// Filter is passed to the retriever. Put the tenant here.
	Filter map[string]string
	// Where is passed to the retriever, and its hits are checked against it too.
	Where []Condition
}

// A Pipeline answers questions. It is safe for concurrent use and needs no closing.
type Pipeline struct {
	retriever Retriever
	model     seawall.Chatter
	opts      Options
	prompt    *prompt

	rewriting, retrieving, reranking, generating guard
}

// New returns a pipeline that answers from r with model.
func New(r Retriever, model seawall.Chatter, o Options) (*Pipeline, error) {
	if r == nil || r == (*Index)(nil) || model == nil || model == (*seawall.Client)(nil) {
		return nil, fmt.Errorf("%w: New needs a retriever and a model, such as an *Index and a *seawall.Client", ErrInvalid)
	}
	if err := o.resolve(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	prompt, err := newPrompt(&o)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	p := &Pipeline{retriever: r, model: model, opts: o, prompt: prompt}
	for _, g := range []*guard{&p.rewriting, &p.retrieving, &p.reranking, &p.generating} {
		g.limit = int64(o.MaxAbandoned)
	}
	return p, nil
}

// Query answers req before the total deadline, or before ctx's if that is sooner,
// whatever the retriever and the model do. It keeps back a fiftieth of that time,
// at most 100 ms, for the answer to be delivered in.
//
// It returns an error only if ctx is cancelled, or with [ErrInvalid] if the
// question is empty, is not UTF-8, or leaves no room in the prompt for a source,
// or if a condition is malformed.
func (p *Pipeline) Query(ctx context.Context, req Request) (*Answer, error) {
	return p.answer(ctx, req, func([]Hit) {}, p.chat)
}

func (p *Pipeline) chat(ctx context.Context, req seawall.ChatRequest) (*seawall.ChatResponse, error) {
	return guarded(ctx, &p.generating, func() (*seawall.ChatResponse, error) { return p.model.Chat(ctx, req) })
}

// answer runs the stages. It tells found the sources before any generation.
func (p *Pipeline) answer(caller context.Context, req Request, found func([]Hit), generate seawall.ChatFunc) (*Answer, error) {
	start := time.Now()
	total, cancel := within(caller, p.opts.TotalTimeout)
	defer cancel()
	ctx, cancel := early(total, 50, 100*time.Millisecond)
	defer cancel()

	draft, err := p.prompt.draft(req)
	if err != nil {
		return nil, err
	}
	if _, err := where.Compile(req.Where); err != nil {
		return nil, err
	}
	a := new(Answer)
	search := p.rewrite(ctx, a, req)
	p.retrieve(ctx, a, search, req)
	p.rerank(ctx, a, search.text)
	messages, used, err := draft.fill(a.Sources)
	a.Sources = a.Sources[:used]
	if errors.Is(caller.Err(), context.Canceled) {
		return nil, errCanceled
	}
	found(a.Sources)

	if a.Outcome == Excerpt || (a.Outcome == Unavailable && p.opts.AnswerWithoutContext) {
		if err == nil {
			err = p.generate(ctx, a, messages, generate)
		}
		if err != nil {
			a.addCause("generation", err)
		}
	}
	switch {
	case a.Response != nil:
		a.Text = answer.StripThink(a.Response.Text())
		a.Truncated = finishOf(a.Response) == answer.Cut
		a.BadCitations = badCitations(a.Text, a.Sources)
	case errors.Is(caller.Err(), context.Canceled):
		return nil, errCanceled
	default:
		a.Text = p.opts.fallbackText(req.Question, a)
	}
	a.Timings.Total = time.Since(start)
	return a, nil
}

var errCanceled = fmt.Errorf("rag: %w", context.Canceled)

// retrieve sets a's outcome and sources as they stand without a model.
func (p *Pipeline) retrieve(ctx context.Context, a *Answer, s search, req Request) {
	start := time.Now()
	ctx, cancel := within(ctx, p.opts.RetrieveTimeout)
	defer cancel()
	q := Query{Text: s.text, K: p.opts.TopK, Filter: req.Filter, Where: req.Where}
	if p.opts.Rerank.Reranker != nil {
		q.K = max(q.K, p.opts.Rerank.Candidates)
	}
	hits, err := p.find(ctx, q, s.wider)
	a.Timings.Retrieve = time.Since(start)
	if err != nil {
		a.addCause("retrieval", nameLimit(ctx, err, "RetrieveTimeout", p.opts.RetrieveTimeout, start))
	}

	const rounding = 1e-5 // shares of the whole question may add up to just under 1
	clearsFloor := func(h Hit) bool { return p.opts.MinMatch <= 0 || h.Match+rounding >= p.opts.MinMatch }
	switch {
	case slices.ContainsFunc(hits[:min(len(hits), p.opts.TopK)], clearsFloor):
		a.Outcome = Excerpt
		a.Sources = hits
		a.Partial = err != nil
	case err != nil: // even if partial: what did not finish might have matched
		a.Outcome = Unavailable
	default:
		a.Outcome = NoMatch
	}
}

// ask returns the retriever's hits that have text, each with its Match if the floor
// will need it.
func (p *Pipeline) ask(ctx context.Context, q Query) ([]Hit, error) {
	hits, err := p.retrieving.retrieve(ctx, p.retriever, q)
	hits = slices.DeleteFunc(hits, func(h Hit) bool { return strings.TrimSpace(h.Text) == "" })
	if p.opts.MinMatch > 0 {
		var analyzer terms.Analyzer
		question := analyzer.Query(q.Text)
		for i, h := range hits {
			if h.Match == 0 {
				counts, _ := analyzer.Passage(ingest.Path(h.Title, h.Headings), h.Text)
				hits[i].Match = terms.Match(question, counts)
			}
		}
	}
	return hits, err
}

// generate puts the model's reply in a, if it gives a real one in time.
func (p *Pipeline) generate(ctx context.Context, a *Answer, messages []seawall.Message, call seawall.ChatFunc) error {
	start := time.Now()
	ctx, cancel := within(ctx, p.opts.GenerateTimeout)
	defer cancel()
	req := p.opts.Chat
	req.Messages = messages
	resp, err := call(ctx, req)
	a.Timings.Generate = time.Since(start)
	if err != nil {
		return nameLimit(ctx, err, "GenerateTimeout", p.opts.GenerateTimeout, start)
	}
	if err := checkReply(resp); err != nil {
		return err
	}
	a.Response = resp
	if a.Outcome == Excerpt {
		a.Outcome = Generated
	}
	return nil
}

// checkReply returns an error unless resp is the model's own, with text to show.
func checkReply(resp *seawall.ChatResponse) error {
	switch {
	case resp == nil:
		return fmt.Errorf("%w: it returned neither a reply nor an error", ErrNoAnswer)
	case canned(resp.Meta) != nil:
		return canned(resp.Meta)
	case resp.Message().Refusal != "", finishOf(resp) == answer.Filtered:
		return fmt.Errorf("%w: %w", ErrNoAnswer, seawall.ErrContentFilter)
	case finishOf(resp) == answer.Failed:
		return fmt.Errorf("%w: it ended with %.60q", ErrNoAnswer, resp.Choices[0].FinishReason)
	case answer.Empty(resp.Text(), "", 0):
		return fmt.Errorf("%w: its reply has no text; a reasoning model may need a higher Options.Chat.MaxTokens", ErrNoAnswer)
	}
	return nil
}

func finishOf(resp *seawall.ChatResponse) answer.Finish {
	if len(resp.Choices) == 0 {
		return answer.Finished
	}
	return answer.Classify(resp.Choices[0].FinishReason)
}

// canned returns an error if m is that of fallback.Static. Other fallbacks, such
// as a cheaper model, did read the sources.
func canned(m seawall.Meta) error {
	if m.Source != "static" {
		return nil
	}
	return errors.Join(fmt.Errorf("%w: the reply is a canned one", ErrNoAnswer), m.Cause)
}
