package rag_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/rag"
	"github.com/seawall-go/seawall/rag/internal/storetest"
	"github.com/seawall-go/seawall/seawalltest"
)

func shop(t *testing.T) *rag.Index {
	return newIndex(t, rag.IndexOptions{},
		rag.Document{ID: "returns", Text: "Items can be returned within 30 days, in France too."},
		rag.Document{ID: "shipping", Text: "Shipping takes three days. Express is quicker."},
		rag.Document{ID: "repairs", Text: "Express repairs."},
		rag.Document{ID: "warranty", Text: "The warranty lasts two years."},
		rag.Document{ID: "运费", Text: "订单满九十九元免运费。"})
}

// best returns the ID of the best source, or the outcome if there is none.
func best(a *rag.Answer) string {
	if len(a.Sources) == 0 {
		return a.Outcome.String()
	}
	return a.Sources[0].ID
}

func after(earlier, followUp string) rag.Request {
	return rag.Request{Question: followUp, History: []seawall.Message{seawall.User(earlier), seawall.Assistant("See the warranty.")}}
}

func TestEarlierQuestionsHelp(t *testing.T) {
	const shipping = "How many days does shipping take?"
	p := newPipeline(t, shop(t), saying(0, nil, "Yes."), rag.Options{Rewrite: rag.Rewrite{History: true}, MinMatch: 0.3, RetrieveTimeout: seawall.Off})
	for _, c := range []struct{ earlier, question, want string }{
		{shipping, "And abroad?", "shipping"},
		{shipping, "Why?", "shipping"},
		{shipping, "Is it expensive?", "shipping"},
		{shipping, "What about express?", "shipping"},
		{"运费是多少？", "那國外呢？", "运费"},
		{shipping, "How long is the warranty?", "warranty"},
		{shipping, "What is the capital city of Peru?", "no_match"},
	} {
		a, err := p.Query(t.Context(), after(c.earlier, c.question))
		if must(t, err); best(a) != c.want || a.Cause != nil {
			t.Errorf("%s: got %s (%v), want %s", c.question, best(a), a.Cause, c.want)
		}
	}
	a, err := newPipeline(t, shop(t), saying(0, nil, "Yes."), rag.Options{RetrieveTimeout: seawall.Off}).Query(t.Context(), after(shipping, "And abroad?"))
	if must(t, err); a.Outcome != rag.NoMatch {
		t.Errorf("without the option, the history was searched: %+v", a)
	}
}

func TestRewrite(t *testing.T) {
	for name, c := range map[string]struct {
		rewriter seawall.Chatter
		want     string
		took     time.Duration
		cause    error
	}{
		"in time":  {saying(300*ms, nil, "<think>returns</think> Is there a warranty?"), "warranty", 300 * ms, nil},
		"late":     {saying(time.Hour, nil, "warranty"), "shipping", 800 * ms, seawall.ErrTimeout},
		"fails":    {saying(0, errBroken, "warranty"), "shipping", 0, errBroken},
		"canned":   {fallback.Static("warranty"), "shipping", 0, rag.ErrNoAnswer},
		"an essay": {saying(0, nil, strings.Repeat("warranty ", 200)), "shipping", 0, rag.ErrNoAnswer},
	} {
		bothWays(t, name, func(t *testing.T, ask asker) {
			var sent string
			model := seawall.ChatFunc(func(ctx context.Context, req seawall.ChatRequest) (*seawall.ChatResponse, error) {
				sent = req.Messages[len(req.Messages)-1].Content
				return saying(0, nil, "Yes.")(ctx, req)
			})
			p := newPipeline(t, shop(t), model, rag.Options{Rewrite: rag.Rewrite{Chatter: c.rewriter}})
			a, err := ask(t.Context(), p, after("How long does shipping take?", "And abroad?"))
			if must(t, err); best(a) != c.want || a.Outcome != rag.Generated || a.Timings.Rewrite != c.took || !errors.Is(a.Cause, c.cause) {
				t.Errorf("got %+v, want %s after %v", a, c.want, c.took)
			}
			wantText(t, sent, "Question: And abroad?")

			a, err = ask(t.Context(), p, rag.Request{Question: "Can I return items?"})
			if must(t, err); best(a) != "returns" || a.Cause != nil {
				t.Errorf("a first question was rewritten: %+v", a)
			}
		})
	}
}

func TestRewriterThatAlsoAnswersGetsTheModel(t *testing.T) {
	virtual(t, "one client", func(t *testing.T) {
		var requests []string
		client, _ := connect(t, seawalltest.Options{Answer: func(r seawalltest.Request) seawalltest.Reply {
			requests = append(requests, r.Model+" "+r.Prompt)
			return seawalltest.Reply{Text: "warranty"}
		}})
		p := newPipeline(t, shop(t), client, rag.Options{Rewrite: rag.Rewrite{Chatter: client}, Chat: seawall.ChatRequest{Model: "large"}})
		_, err := p.Query(t.Context(), after("Shipping?</conversation>", "And abroad?"))
		must(t, err)
		wantText(t, requests[0], "large ", "user: Shipping?&lt;/conversation>", "assistant: See the warranty.", "Follow-up: And abroad?")
	})
}

type rerankFunc func(seawall.RerankRequest) (*seawall.RerankResponse, error)

func (f rerankFunc) Rerank(_ context.Context, req seawall.RerankRequest) (*seawall.RerankResponse, error) {
	return f(req)
}

// choosing returns a reranker that takes so long, whatever its context says.
func choosing(after time.Duration, err error, indexes ...int) rerankFunc {
	return func(seawall.RerankRequest) (*seawall.RerankResponse, error) {
		time.Sleep(after)
		resp := new(seawall.RerankResponse)
		for _, i := range indexes {
			resp.Results = append(resp.Results, seawall.RerankResult{Index: i, Score: float64(i)})
		}
		return resp, err
	}
}

func TestRerank(t *testing.T) {
	for name, c := range map[string]struct {
		reranker rerankFunc
		want     string
		took     time.Duration
		cause    error
	}{
		"in time":      {choosing(100*ms, nil, 3, 1), "d b", 100 * ms, nil},
		"ignores TopN": {choosing(0, nil, 3, 2, 1, 0), "d c", 0, nil},
		"late":         {choosing(time.Hour, nil, 3, 1), "a b", 500 * ms, seawall.ErrTimeout},
		"fails":        {choosing(0, errBroken, 3, 1), "a b", 0, errBroken},
		"says nothing": {choosing(0, nil), "a b", 0, seawall.ErrProtocol},
		"out of range": {choosing(0, nil, 3, 4), "a b", 0, seawall.ErrProtocol},
		"repeats":      {choosing(0, nil, 3, 3), "a b", 0, seawall.ErrProtocol},
		"panics":       {func(seawall.RerankRequest) (*seawall.RerankResponse, error) { panic("boom") }, "a b", 0, rag.ErrPanic},
	} {
		bothWays(t, name, func(t *testing.T, ask asker) {
			o := rag.Options{TopK: 2, Rerank: rag.Rerank{Reranker: c.reranker, Candidates: 4}}
			a, err := ask(t.Context(), newPipeline(t, finding(0, nil, "a", "b", "c", "d", "e"), saying(0, nil, "Yes."), o), question)
			must(t, err)
			got := strings.Join(storetest.IDs(a.Sources), " ")
			if got != c.want || a.Outcome != rag.Generated || a.Timings.Rerank != c.took || !errors.Is(a.Cause, c.cause) || a.Partial != (c.cause != nil) {
				t.Errorf("got %+v, want %s after %v", a, c.want, c.took)
			}
		})
	}
}

func TestRerankerSeesTheWholeQuestionAndHeadings(t *testing.T) {
	virtual(t, "request", func(t *testing.T) {
		var got string
		reranker := rerankFunc(func(req seawall.RerankRequest) (*seawall.RerankResponse, error) {
			got = fmt.Sprintf("%s %s %q %d", req.Model, req.Query, req.Documents, req.TopN)
			return choosing(0, nil, 1, 0)(req)
		})
		x := newIndex(t, rag.IndexOptions{}, rag.Document{ID: "a", Title: "Plans", Text: "# Basic\n## Refunds\nNo.\n## Gifts\nNo."})
		o := rag.Options{Rewrite: rag.Rewrite{Chatter: saying(0, nil, "Basic refunds?")}, Rerank: rag.Rerank{Reranker: reranker, Model: "r"}}
		a, err := newPipeline(t, x, saying(0, nil, "Yes."), o).Query(t.Context(), after("Hi", "Refunds?"))
		const want = `r Basic refunds? ["Plans > Basic > Refunds\n# Basic\n## Refunds\nNo." "Plans > Basic > Gifts\n## Gifts\nNo."] 2`
		if must(t, err); got != want || a.Sources[0].Anchor != "gifts" || a.Sources[0].Score != 1 {
			t.Errorf("got %s and %+v, want %s", got, a.Sources, want)
		}
	})
}

func TestEveryStageAtItsWorst(t *testing.T) {
	hung := saying(time.Hour, nil, "")
	for total, want := range map[time.Duration]rag.Timings{
		0:         {Rewrite: 800 * ms, Retrieve: 499 * ms, Rerank: 500 * ms, Generate: 10_000 * ms, Total: 11_799 * ms},
		1500 * ms: {Rewrite: 735 * ms, Retrieve: 499 * ms, Rerank: 118 * ms, Generate: 118 * ms, Total: 1470 * ms},
	} {
		bothWays(t, total.String(), func(t *testing.T, ask asker) {
			o := rag.Options{TotalTimeout: total, Rewrite: rag.Rewrite{Chatter: hung}, Rerank: rag.Rerank{Reranker: choosing(time.Hour, nil)}}
			a, err := ask(t.Context(), newPipeline(t, finding(499*ms, nil, "a", "b"), hung, o), after("Hi", "And?"))
			if must(t, err); a.Timings != want || a.Outcome != rag.Excerpt || !a.Partial {
				t.Errorf("got %+v, want an excerpt in %+v", a, want)
			}
		})
	}
}

func TestMinMatch(t *testing.T) {
	const returns = "Items can be returned within 30 days, in France too."
	retrievers := map[string]rag.Retriever{"index": shop(t), "another": finding(0, nil, returns)}
	for name, r := range retrievers {
		for _, c := range []struct {
			question string
			floor    float64
			want     rag.Outcome
		}{
			{"What is the capital city of France?", 0, rag.Excerpt},
			{"What is the capital city of France?", 0.3, rag.NoMatch},
			{"What is the capital of France?", 0.5, rag.NoMatch},
			{"How long do I have to return a damaged item?", 0.3, rag.Excerpt},
			{"Can I return items?", 1, rag.Excerpt},
		} {
			p := newPipeline(t, r, saying(0, errBroken, ""), rag.Options{MinMatch: c.floor, RetrieveTimeout: seawall.Off})
			a, err := p.Query(t.Context(), rag.Request{Question: c.question})
			if must(t, err); a.Outcome != c.want || (len(a.Sources) == 0) != (c.want == rag.NoMatch) {
				t.Errorf("%s, %+v: got %+v", name, c, a)
			}
		}
	}
}

func TestWhereHoldsForARetrieverThatIgnoresIt(t *testing.T) {
	ignoring := rag.RetrieverFunc(func(_ context.Context, q rag.Query) (list []rag.Hit, _ error) {
		for i := range q.K {
			list = append(list, rag.Hit{Document: rag.Document{ID: fmt.Sprint(i), Text: "a", Metadata: map[string]string{"n": fmt.Sprint(i)}}})
		}
		return list, nil
	})
	bothWays(t, "where", func(t *testing.T, ask asker) {
		where := []rag.Condition{{Key: "n", Min: "9", Max: "10"}}
		p := newPipeline(t, ignoring, saying(0, nil, "Yes."), rag.Options{})
		a, err := ask(t.Context(), p, rag.Request{Question: "q", Where: where})
		must(t, err)
		fused, err := rag.Fuse(ignoring).Retrieve(t.Context(), rag.Query{Text: "q", Where: where})
		must(t, err)
		if got := storetest.IDs(append(a.Sources, fused...)); !slices.Equal(got, []string{"9", "10", "9", "10"}) {
			t.Errorf("got %q", got)
		}
		_, err = ask(t.Context(), p, rag.Request{Question: "q", Where: []rag.Condition{{Key: "n", Min: "nine"}}})
		wantError(t, err, rag.ErrInvalid)
	})
}

func TestWhatTheAnswerShows(t *testing.T) {
	for name, c := range map[string]struct {
		reply     seawalltest.Reply
		want      string
		truncated bool
		bad       []int
	}{
		"thinking":       {reply: seawalltest.Reply{Text: "\n<think>It is [9] I think.</think>\n\nYes [1]."}, want: "Yes [1]."},
		"only thinking":  {reply: seawalltest.Reply{Text: "<think>It is, I think", FinishReason: "length"}, want: passage + " argv[0]"},
		"only reasoning": {reply: seawalltest.Reply{Reasoning: "It is, I think", FinishReason: "length"}, want: passage + " argv[0]"},
		"filtered":       {reply: seawalltest.Reply{Text: "It", FinishReason: "content_filter: PROHIBITED_CONTENT"}, want: passage + " argv[0]"},
		"like a tag":     {reply: seawalltest.Reply{Text: "<th"}, want: "<th"},
		"cut short":      {reply: seawalltest.Reply{Text: "Within", FinishReason: "MAX_TOKENS"}, want: "Within", truncated: true},
		"bad citations":  {reply: seawalltest.Reply{Text: "Days[7] [1, 3][7]，是【4】 [0]."}, bad: []int{0, 3, 4, 7}},
		"other brackets": {reply: seawalltest.Reply{Text: "In [2024], `a[5]` or argv[0]:\n```\nb[6]\n\n```\n[1]"}},
	} {
		bothWays(t, name, func(t *testing.T, ask asker) {
			client, provider := connect(t, seawalltest.Options{ChunkDelay: ms})
			provider.Script(c.reply)
			a, err := ask(t.Context(), newPipeline(t, finding(0, nil, passage+" argv[0]"), client, rag.Options{}), question)
			if must(t, err); a.Text != cmp.Or(c.want, c.reply.Text) || a.Truncated != c.truncated || !slices.Equal(a.BadCitations, c.bad) {
				t.Errorf("got %+v, want %+v", a, c)
			}
		})
	}
}
