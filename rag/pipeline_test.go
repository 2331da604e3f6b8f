package rag_test

import (
	"context"
	"encoding/json"
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/rag"
	"github.com/seawall-go/seawall/seawalltest"
)

const (
	ms      = time.Millisecond
	passage = "Items can be returned within 30 days." //nolint:gosec // not a password
)

var (
	question  = rag.Request{Question: "Can I return it?"}
	errBroken = errors.New("broken")
)

// hits returns one hit for each text, which is also its ID.
func hits(texts ...string) (list []rag.Hit) {
	for _, text := range texts {
		list = append(list, rag.Hit{Document: rag.Document{ID: text, Text: text}})
	}
	return list
}

// finding returns a retriever that takes so long, whatever its context says.
func finding(after time.Duration, err error, texts ...string) rag.RetrieverFunc {
	return func(context.Context, rag.Query) ([]rag.Hit, error) {
		time.Sleep(after)
		return hits(texts...), err
	}
}

// saying is likewise for a model.
func saying(after time.Duration, err error, text string) seawall.ChatFunc {
	return func(context.Context, seawall.ChatRequest) (*seawall.ChatResponse, error) {
		time.Sleep(after)
		return &seawall.ChatResponse{Choices: []seawall.Choice{{Message: seawall.Assistant(text)}}}, err
	}
}

func newPipeline(t *testing.T, r rag.Retriever, model seawall.Chatter, o rag.Options) *rag.Pipeline {
	t.Helper()
	p, err := rag.New(r, model, o)
	must(t, err)
	return p
}

func connect(t *testing.T, o seawalltest.Options) (*seawall.Client, *seawalltest.Server) {
	t.Helper()
	provider := seawalltest.NewInMemory(o)
	t.Cleanup(provider.Close)
	c, err := seawall.New(seawall.WithBaseURL(provider.URL), seawall.WithHTTPTransport(provider.Transport()), seawall.WithModel("chat"))
	must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c, provider
}

// virtual runs a subtest in virtual time, and lets abandoned calls finish.
func virtual(t *testing.T, name string, f func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			defer time.Sleep(24 * time.Hour)
			f(t)
		})
	})
}

type asker func(context.Context, *rag.Pipeline, rag.Request) (*rag.Answer, error)

// bothWays runs f with Query and with Stream, whose order of events it checks.
func bothWays(t *testing.T, name string, f func(*testing.T, asker)) {
	virtual(t, name+"/query", func(t *testing.T) {
		f(t, func(ctx context.Context, p *rag.Pipeline, req rag.Request) (*rag.Answer, error) {
			return p.Query(ctx, req)
		})
	})
	virtual(t, name+"/stream", func(t *testing.T) {
		f(t, func(ctx context.Context, p *rag.Pipeline, req rag.Request) (*rag.Answer, error) {
			var events []rag.Event
			text := ""
			for e, err := range p.Stream(ctx, req) {
				if err != nil {
					return nil, err
				}
				if events, text = append(events, e), text+e.Text; e.Reset {
					text = ""
				}
			}
			first, a := events[0], events[len(events)-1].Answer
			if first.Sources == nil || a == nil || a.Text != text || len(first.Sources) != len(a.Sources) {
				t.Fatalf("got %+v, want the sources, the text, then an answer that agrees", events)
			}
			return a, nil
		})
	})
}

func TestOutcomes(t *testing.T) {
	var (
		found, answers = finding(20*ms, nil, passage), saying(time.Second, nil, "Yes [1].")
		hung           = saying(time.Hour, nil, "Too late.")
		late           = []error{context.DeadlineExceeded, seawall.ErrTimeout}
	)
	const unavailable = "Sorry, I cannot look that up right now. Please try again shortly."
	for name, c := range map[string]struct {
		retriever rag.RetrieverFunc
		model     seawall.ChatFunc // nil must not be called
		options   rag.Options
		deadline  time.Duration

		outcome            rag.Outcome
		text               string
		causes             []error
		retrieve, generate time.Duration
	}{
		"generated":     {retriever: found, model: answers, outcome: rag.Generated, text: "Yes [1].", retrieve: 20 * ms, generate: 1000 * ms},
		"model is late": {retriever: found, model: hung, outcome: rag.Excerpt, text: passage, causes: late, retrieve: 20 * ms, generate: 10_000 * ms},
		"model fails":   {retriever: found, model: saying(0, errBroken, "Half"), outcome: rag.Excerpt, text: passage, causes: []error{errBroken}, retrieve: 20 * ms},
		"model is mute": {retriever: found, model: saying(0, nil, " \n"), outcome: rag.Excerpt, text: passage, causes: []error{rag.ErrNoAnswer}, retrieve: 20 * ms},
		"model panics": {
			retriever: found, model: func(context.Context, seawall.ChatRequest) (*seawall.ChatResponse, error) { panic("boom") },
			outcome: rag.Excerpt, text: passage, causes: []error{rag.ErrPanic}, retrieve: 20 * ms,
		},
		"no match":          {retriever: finding(0, nil), outcome: rag.NoMatch, text: "Sorry, I found nothing about that."},
		"retriever is late": {retriever: finding(time.Hour, nil, passage), outcome: rag.Unavailable, text: unavailable, causes: late, retrieve: 500 * ms},
		"retriever fails":   {retriever: finding(0, errBroken, passage), outcome: rag.Unavailable, text: unavailable, causes: []error{errBroken}},
		"retriever exits": {
			retriever: func(context.Context, rag.Query) ([]rag.Hit, error) { runtime.Goexit(); return nil, nil },
			outcome:   rag.Unavailable, text: unavailable, causes: []error{rag.ErrPanic},
		},
		"retriever hides its timeout": {retriever: finding(500*ms, nil), outcome: rag.Unavailable, text: unavailable, causes: late, retrieve: 500 * ms},
		"partial and empty":           {retriever: finding(0, rag.ErrPartial), outcome: rag.Unavailable, text: unavailable, causes: []error{rag.ErrPartial}},
		"without context": {
			retriever: finding(0, errBroken), model: answers, options: rag.Options{AnswerWithoutContext: true},
			outcome: rag.Unavailable, text: "Yes [1].", causes: []error{errBroken}, generate: 1000 * ms,
		},
		"without context or model": {
			retriever: finding(time.Hour, nil), model: saying(0, errBroken, ""), options: rag.Options{AnswerWithoutContext: true},
			outcome: rag.Unavailable, text: unavailable, causes: append(late, errBroken), retrieve: 500 * ms,
		},
		"total deadline": {
			retriever: finding(5*time.Second, nil, passage), model: hung, options: rag.Options{RetrieveTimeout: seawall.Off},
			outcome: rag.Excerpt, text: passage, causes: late, retrieve: 5000 * ms, generate: 6900 * ms,
		},
		"caller's deadline": {retriever: found, model: hung, deadline: time.Second, outcome: rag.Excerpt, text: passage, causes: late, retrieve: 20 * ms, generate: 960 * ms},
		"deadline is past":  {retriever: found, deadline: -time.Second, outcome: rag.Unavailable, text: unavailable, causes: late},
	} {
		bothWays(t, name, func(t *testing.T, ask asker) {
			ctx := t.Context()
			if c.deadline != 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, c.deadline)
				defer cancel()
			}
			model := c.model
			if model == nil {
				model = func(context.Context, seawall.ChatRequest) (*seawall.ChatResponse, error) {
					t.Error("the model was called")
					return nil, errBroken
				}
			}
			start := time.Now()
			a, err := ask(ctx, newPipeline(t, c.retriever, model, c.options), question)
			must(t, err)
			timings := rag.Timings{Retrieve: c.retrieve, Generate: c.generate, Total: c.retrieve + c.generate}
			if a.Outcome != c.outcome || a.Text != c.text || a.Timings != timings || time.Since(start) != timings.Total {
				t.Errorf("got %+v, want %v %q in %+v", a, c.outcome, c.text, timings)
			}
			if sourced := c.outcome == rag.Generated || c.outcome == rag.Excerpt; sourced != (len(a.Sources) == 1) || (a.Cause == nil) != (c.causes == nil) {
				t.Errorf("got sources %v and cause %v", a.Sources, a.Cause)
			}
			wantError(t, a.Cause, c.causes...)
		})
	}
}

func TestOnlyARealReplyIsGenerated(t *testing.T) {
	bothWays(t, "fallbacks", func(t *testing.T, ask asker) {
		client, provider := connect(t, seawalltest.Options{})
		check := func(model seawall.Chatter, outcome rag.Outcome, causes ...error) *rag.Answer {
			t.Helper()
			a, err := ask(t.Context(), newPipeline(t, finding(0, nil, passage), model, rag.Options{}), question)
			if must(t, err); a.Outcome != outcome || outcome == rag.Excerpt && a.Text != passage {
				t.Fatalf("got %+v, want %v", a, outcome)
			}
			wantError(t, a.Cause, causes...)
			return a
		}
		provider.Script(seawalltest.Reply{Text: "It is", FinishReason: "content_filter"})
		check(client, rag.Excerpt, rag.ErrNoAnswer, seawall.ErrContentFilter)

		cache := fallback.Cache(client, fallback.CacheOptions{})
		check(cache, rag.Generated)
		provider.SetFaults(seawalltest.Fault{Rate: 1, Model: "chat", Status: 503})
		for _, model := range []seawall.Chatter{cache, fallback.Chain(fallback.Options{}, client, fallback.Model(client, "small"))} {
			if a := check(model, rag.Generated); !a.Response.Meta.Degraded {
				t.Errorf("the response hides that it is degraded: %+v", a.Response.Meta)
			}
		}
		canned := fallback.Chain(fallback.Options{}, saying(0, seawall.ErrServer, ""), fallback.Static("We are busy."))
		check(canned, rag.Excerpt, rag.ErrNoAnswer, seawall.ErrServer)
		check(fallback.Chain(fallback.Options{}, client, fallback.Cache(canned, fallback.CacheOptions{})), rag.Excerpt, rag.ErrNoAnswer)
	})
}

func TestErrors(t *testing.T) {
	for name, after := range map[string]time.Duration{"in retrieval": 50 * ms, "in generation": time.Second} {
		bothWays(t, "cancelled "+name, func(t *testing.T, ask asker) {
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(after, cancel)
			start := time.Now()
			_, err := ask(ctx, newPipeline(t, finding(100*ms, nil, passage), saying(time.Hour, nil, ""), rag.Options{}), question)
			if wantError(t, err, context.Canceled); time.Since(start) != after {
				t.Errorf("returned after %v, want %v", time.Since(start), after)
			}
		})
	}
	bothWays(t, "bad question", func(t *testing.T, ask asker) {
		p := newPipeline(t, finding(0, nil, passage), saying(0, nil, "Yes."), rag.Options{})
		for _, q := range []string{"", " \u3000\n", "\xff", strings.Repeat("问", 6000)} {
			_, err := ask(t.Context(), p, rag.Request{Question: q})
			wantError(t, err, rag.ErrInvalid)
		}
	})
}

func TestBadOptions(t *testing.T) {
	for want, o := range map[string]rag.Options{
		"TotalTimeout": {TotalTimeout: -2}, "TopK": {TopK: -1}, "PromptTokens": {PromptTokens: 20},
		"{excerpt}": {Wording: rag.Wording{Excerpt: "Sorry."}}, "{{.Sources}}": {UserTemplate: "{{.Question}}"},
		"SystemTemplate": {SystemTemplate: "{{"}, "Context": {UserTemplate: "{{.Context}}"},
		"MinMatch": {MinMatch: 30}, "Rewrite.Timeout": {Rewrite: rag.Rewrite{Timeout: -2}}, "needs a Reranker": {Rerank: rag.Rerank{Model: "r"}},
		"Messages": {Chat: seawall.ChatRequest{Messages: []seawall.Message{seawall.User("Hi")}}},
	} {
		if _, err := rag.New(finding(0, nil), saying(0, nil, ""), o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that names %s", err, want)
		}
	}
	if _, err := rag.New(nil, nil, rag.Options{}); err == nil {
		t.Error("a nil retriever and model were accepted")
	}
}

func TestCauseNamesTheLimitThatPassed(t *testing.T) {
	for name, tc := range map[string]struct {
		search time.Duration
		o      rag.Options
	}{
		"Options.RetrieveTimeout": {search: time.Second},
		"Options.GenerateTimeout": {},
		"Options.TotalTimeout":    {o: rag.Options{GenerateTimeout: time.Minute}},
	} {
		virtual(t, name, func(t *testing.T) {
			p := newPipeline(t, finding(tc.search, nil, "a passage"), saying(15*time.Second, nil, "late"), tc.o)
			a, err := p.Query(t.Context(), rag.Request{Question: "why?"})
			must(t, err)
			wantText(t, a.Cause.Error(), name)
		})
	}
}

func TestWording(t *testing.T) {
	own := rag.Options{Wording: rag.Wording{Excerpt: "100% ours: {excerpt}…", NoMatch: "None.", Unavailable: "Later."}}
	for _, c := range []struct {
		retriever      rag.Retriever
		options        rag.Options
		question, want string
	}{
		{finding(0, nil, "A {excerpt}"), own, "q", "100% ours: A {excerpt}…"},
		{finding(0, nil), own, "q", "None."},
		{finding(0, errBroken), own, "q", "Later."},
		{finding(0, nil), rag.Options{}, "有iPhone吗", "抱歉，没有找到相关信息。"},
		{finding(0, nil, strings.Repeat("退货", 150)), rag.Options{}, "q", strings.Repeat("退货", 100)},
		{finding(0, nil, strings.Repeat("退货", 150)), rag.Options{ExcerptLength: seawall.Off}, "q", strings.Repeat("退货", 150)},
		{finding(0, nil, "ab🇨🇳c"), rag.Options{ExcerptLength: 3}, "q", "ab"},
		{finding(0, nil, "cafe\u0301s"), rag.Options{ExcerptLength: 4}, "q", "caf"},
	} {
		virtual(t, c.want[:2], func(t *testing.T) {
			a, err := newPipeline(t, c.retriever, saying(0, errBroken, ""), c.options).Query(t.Context(), rag.Request{Question: c.question})
			if must(t, err); a.Text != c.want {
				t.Errorf("got %q, want %q", a.Text, c.want)
			}
		})
	}
}

func TestOutcomeAsText(t *testing.T) {
	all := []rag.Outcome{rag.Generated, rag.Excerpt, rag.NoMatch, rag.Unavailable}
	text, err := json.Marshal(all)
	must(t, err)
	var back []rag.Outcome
	if must(t, json.Unmarshal(text, &back)); string(text) != `["generated","excerpt","no_match","unavailable"]` || !slices.Equal(back, all) {
		t.Errorf("got %s, then %v", text, back)
	}
	wantError(t, new(rag.Outcome).UnmarshalText([]byte("Outcome(0)")), rag.ErrInvalid)
}

func TestAbandonedWorkIsBounded(t *testing.T) {
	for _, stage := range []string{"retrieval", "generation"} {
		bothWays(t, stage, func(t *testing.T, ask asker) {
			var stuck atomic.Int64
			release := make(chan struct{})
			block := func(in string) {
				if in == stage {
					stuck.Add(1)
					<-release
				}
			}
			p := newPipeline(t, rag.RetrieverFunc(func(context.Context, rag.Query) ([]rag.Hit, error) {
				block("retrieval")
				return hits(passage), nil
			}), seawall.ChatFunc(func(ctx context.Context, req seawall.ChatRequest) (*seawall.ChatResponse, error) {
				block("generation")
				return saying(0, nil, "Yes.")(ctx, req)
			}), rag.Options{MaxAbandoned: 3})
			for i := range 10 {
				a, err := ask(t.Context(), p, question)
				if must(t, err); errors.Is(a.Cause, seawall.ErrOverloaded) != (i >= 3) {
					t.Errorf("question %d: cause %v", i, a.Cause)
				}
			}
			if stuck.Load() != 3 {
				t.Errorf("%d calls were left running, want 3", stuck.Load())
			}
			close(release)
			synctest.Wait()
			if a, err := ask(t.Context(), p, question); err != nil || a.Outcome != rag.Generated {
				t.Errorf("once they returned: %+v, %v", a, err)
			}
		})
	}
}

func TestHungProviderAndAThousandQuestions(t *testing.T) {
	bothWays(t, "hung", func(t *testing.T, ask asker) {
		client, provider := connect(t, seawalltest.Options{})
		index := newIndex(t, rag.IndexOptions{Embedder: client, EmbedModel: "embed"}, rag.Document{ID: "a", Text: passage})
		p := newPipeline(t, index, client, rag.Options{})
		provider.SetFaults(seawalltest.Fault{Rate: 1, Break: seawalltest.Stall})
		start := time.Now()
		var wg sync.WaitGroup
		for range 1000 {
			wg.Go(func() {
				a, err := ask(t.Context(), p, question)
				if err != nil || a.Outcome != rag.Excerpt || !a.Partial || !errors.Is(a.Cause, rag.ErrPartial) || a.Timings.Retrieve >= 500*ms {
					t.Errorf("got %+v, %v; want an excerpt from the keywords", a, err)
				}
			})
		}
		wg.Wait()
		synctest.Wait()
		if took, open := time.Since(start), provider.Stats().InFlight; took > 12*time.Second || open != 0 {
			t.Errorf("it took %v and left %d requests open", took, open)
		}
	})
}
