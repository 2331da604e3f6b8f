package rag

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/rag/internal/ingest"
)

// Options configure a [Pipeline]. Zero fields mean the default.
type Options struct {
	// The deadlines of retrieval, of generation and of the whole: by default
	// 500 ms, 10 s and 12 s. seawall.Off disables one.
	RetrieveTimeout, GenerateTimeout, TotalTimeout time.Duration

	// TopK is the most passages to answer from. Default 5.
	TopK int

	// Chat is what each request to the model starts from: set Model, MaxTokens,
	// Temperature and the like here. Its Messages must be empty.
	Chat seawall.ChatRequest

	// SystemTemplate and UserTemplate are [text/template] texts for the messages
	// before and after the history. Between them they must use {{.Question}} and
	// {{.Sources}}. The latter is empty when answering without context, and is
	// otherwise the passages, each as
	//
	//	<source cite="[1]" title="Returns">
	//	Items can be returned within 30 days.
	//	</source>
	//
	// Any "<" in a passage, title or question is escaped, so none can end its
	// element or start another. The defaults ask for an answer from the sources
	// alone, with citations, in the language of the question.
	SystemTemplate, UserTemplate string

	// PromptTokens bounds the prompt, as [seawall.EstimateTokens] counts. Default
	// 6,000; seawall.Off is no bound. Past it, the oldest turns of the history
	// and the worst passages are left out, and a lone passage is cut short.
	PromptTokens int

	// ExcerptLength is the most characters (code points) in an excerpt. Default
	// 200; seawall.Off gives the whole passage.
	ExcerptLength int

	Wording Wording

	// AnswerWithoutContext has the model answer even when retrieval is late or
	// fails. The outcome is still Unavailable, with Answer.Response set.
	AnswerWithoutContext bool

	// MaxAbandoned bounds the work left behind by a retriever or model that
	// ignores its context. While this many of a stage's calls are still running
	// past their deadlines, the stage fails at once with [seawall.ErrOverloaded].
	// Default 1,000.
	MaxAbandoned int
}

// resolve checks o and fills in the defaults.
func (o *Options) resolve() error {
	if o.Wording.Excerpt != "" && !strings.Contains(o.Wording.Excerpt, excerptMark) {
		return errors.New("Options.Wording.Excerpt lacks " + excerptMark + "; put that where the passage goes")
	}
	if len(o.Chat.Messages) > 0 {
		return errors.New("Options.Chat has Messages; use SystemTemplate or Request.History for them")
	}
	return errors.Join(
		setting("RetrieveTimeout", &o.RetrieveTimeout, 500*time.Millisecond, seawall.Off),
		setting("GenerateTimeout", &o.GenerateTimeout, 10*time.Second, seawall.Off),
		setting("TotalTimeout", &o.TotalTimeout, 12*time.Second, seawall.Off),
		setting("TopK", &o.TopK, ingest.DefaultK, 0),
		setting("PromptTokens", &o.PromptTokens, 6000, seawall.Off),
		setting("ExcerptLength", &o.ExcerptLength, 200, seawall.Off),
		setting("MaxAbandoned", &o.MaxAbandoned, defaultMaxAbandoned, 0),
	)
}

func setting[T int | time.Duration](name string, value *T, standard, least T) error {
	if *value < least {
		return fmt.Errorf("the setting Options.%s is %v; use a positive value, or 0 for the default", name, *value)
	}
	*value = cmp.Or(*value, standard)
	return nil
}

// A Request is a question to answer.
type Request struct {
	Question string
	// History is the conversation so far, oldest first. It goes to the model, but
	// only Question is searched for.
	History []seawall.Message
	// Filter is passed to the retriever. Put the tenant here.
	Filter map[string]string
}

// A Pipeline answers questions. It is safe for concurrent use and needs no closing.
type Pipeline struct {
	retriever              Retriever
	model                  seawall.Chatter
	opts                   Options
	prompt                 *prompt
	retrieving, generating guard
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
	p.retrieving.limit, p.generating.limit = int64(o.MaxAbandoned), int64(o.MaxAbandoned)
	return p, nil
}

// Query answers req before the total deadline, or before ctx's if that is sooner,
// whatever the retriever and the model do. It keeps back a fiftieth of that time,
// at most 100 ms, for the answer to be delivered in.
//
// It returns an error only if ctx is cancelled, or with [ErrInvalid] if the
// question is empty, is not UTF-8, or leaves no room in the prompt for a source.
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
	a := p.retrieve(ctx, req)
	messages, used, err := draft.fill(a.Sources)
	a.Sources = a.Sources[:used]
	if errors.Is(caller.Err(), context.Canceled) {
		return nil, errCanceled
	}
	found(a.Sources)

	if a.Outcome == Excerpt || a.Outcome == Unavailable && p.opts.AnswerWithoutContext {
		if err == nil {
			err = p.generate(ctx, a, messages, generate)
		}
		if err != nil {
			a.Cause = errors.Join(stageError("generation", err), a.Cause)
		}
	}
	switch {
	case a.Response != nil:
		a.Text = a.Response.Text()
	case errors.Is(caller.Err(), context.Canceled):
		return nil, errCanceled
	default:
		a.Text = p.opts.fallbackText(req.Question, a)
	}
	a.Timings.Total = time.Since(start)
	return a, nil
}

var errCanceled = fmt.Errorf("rag: %w", context.Canceled)

// retrieve returns the answer as it stands without a model.
func (p *Pipeline) retrieve(ctx context.Context, req Request) *Answer {
	start := time.Now()
	ctx, cancel := within(ctx, p.opts.RetrieveTimeout)
	defer cancel()
	// An abandoned call may read the filter after the caller has it back.
	hits, err := p.retrieving.retrieve(ctx, p.retriever, Query{Text: req.Question, K: p.opts.TopK, Filter: maps.Clone(req.Filter)})
	err = nameLimit(ctx, err, "RetrieveTimeout", p.opts.RetrieveTimeout, start)

	a := &Answer{Timings: Timings{Retrieve: time.Since(start)}}
	if err != nil {
		a.Cause = stageError("retrieval", err)
	}
	hits = slices.DeleteFunc(slices.Clone(hits), func(h Hit) bool { return strings.TrimSpace(h.Text) == "" })
	switch {
	case len(hits) > 0:
		a.Outcome, a.Sources, a.Partial = Excerpt, hits, err != nil
	case err != nil: // even if partial: what did not finish might have matched
		a.Outcome = Unavailable
	default:
		a.Outcome = NoMatch
	}
	return a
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
	switch {
	case err != nil:
		return nameLimit(ctx, err, "GenerateTimeout", p.opts.GenerateTimeout, start)
	case resp == nil:
		return fmt.Errorf("%w: it returned neither a reply nor an error", ErrNoAnswer)
	case canned(resp.Meta) != nil:
		return canned(resp.Meta)
	case resp.Message().Refusal != "", len(resp.Choices) > 0 && resp.Choices[0].FinishReason == "content_filter":
		return fmt.Errorf("%w: %w", ErrNoAnswer, seawall.ErrContentFilter)
	case strings.TrimSpace(resp.Text()) == "":
		return fmt.Errorf("%w: its reply has no text; a reasoning model may need a higher Options.Chat.MaxTokens", ErrNoAnswer)
	}
	if a.Response = resp; a.Outcome == Excerpt {
		a.Outcome = Generated
	}
	return nil
}

// canned returns an error if m is that of fallback.Static. Other fallbacks, such
// as a cheaper model, did read the sources.
func canned(m seawall.Meta) error {
	if m.Source != "static" {
		return nil
	}
	return errors.Join(fmt.Errorf("%w: the reply is a canned one", ErrNoAnswer), m.Cause)
}

// nameLimit adds, to the error of a stage that ran out of time, which limit to raise.
func nameLimit(ctx context.Context, err error, name string, limit time.Duration, start time.Time) error {
	deadline, ok := ctx.Deadline()
	if !ok || !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	if limit == seawall.Off || deadline.Sub(start) < limit {
		name = "TotalTimeout, or the caller's deadline,"
	}
	return fmt.Errorf("%w; it had %v, so raise Options.%s to allow longer", err, deadline.Sub(start).Round(time.Millisecond), name)
}

func stageError(stage string, err error) error {
	if errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, seawall.ErrTimeout) {
		return fmt.Errorf("rag: %s: %w: %w", stage, seawall.ErrTimeout, err)
	}
	return fmt.Errorf("rag: %s: %w", stage, err)
}

func within(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	if d == seawall.Off {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, d)
}
