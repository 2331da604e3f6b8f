package tools_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawalltest"
	"github.com/seawall-go/seawall/tools"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type provider struct {
	*seawall.Client
	srv *seawalltest.Server
}

func scripted(t *testing.T, name string, replies ...seawalltest.Reply) provider {
	t.Helper()
	srv := seawalltest.NewInMemory(seawalltest.Options{})
	t.Cleanup(srv.Close)
	srv.Script(replies...)
	c, err := seawall.New(seawall.WithBaseURL("http://"+name+".test/v1"), seawall.WithHTTPTransport(srv.Transport()), seawall.WithModel("m"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return provider{c, srv}
}

// calling returns a reply with a call for each "name arguments".
func calling(calls ...string) seawalltest.Reply {
	var r seawalltest.Reply
	for i, call := range calls {
		name, arguments, _ := strings.Cut(call, " ")
		r.ToolCalls = append(r.ToolCalls, seawalltest.ToolCall{ID: fmt.Sprint("call0000", i), Name: name, Arguments: arguments})
	}
	return r
}

func saying(text string) seawalltest.Reply { return seawalltest.Reply{Text: text} }

func ask() seawall.ChatRequest {
	return seawall.ChatRequest{Messages: []seawall.Message{seawall.User("Pay them.")}}
}

// payments is a tool with a side effect, which it counts.
type payments struct{ atomic.Int64 }

const pay = `pay {"to":"Ada","cents":5}`

func (p *payments) tool() tools.Tool {
	type order struct {
		To    string `json:"to" jsonschema:"who gets the money"`
		Cents int    `json:"cents"`
		Note  string `json:"note,omitempty"`
	}
	return tools.Func("pay", "Pays somebody.", func(_ context.Context, o order) (map[string]int, error) {
		p.Add(1)
		return map[string]int{"<" + o.To + ">": o.Cents}, nil
	})
}

func (p *payments) want(t *testing.T, n int64) {
	t.Helper()
	if got := p.Load(); got != n {
		t.Errorf("the tool ran %d times, want %d", got, n)
	}
}

func newLoop(t *testing.T, c seawall.Chatter, o tools.Options, all ...tools.Tool) *tools.Loop {
	t.Helper()
	l, err := tools.New(c, o, all...)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

// A way is Run, or Stream read to its end.
type way func(*tools.Loop, context.Context, seawall.ChatRequest) (*tools.Result, error)

//nolint:revive // the order of a method expression
func streamed(l *tools.Loop, ctx context.Context, req seawall.ChatRequest) (result *tools.Result, last error) {
	for e, err := range l.Stream(ctx, req) {
		result, last = e.Result, err
	}
	return result, last
}

func eachWay(t *testing.T, f func(*testing.T, way)) {
	t.Helper()
	for name, run := range map[string]way{"Run": (*tools.Loop).Run, "Stream": streamed} {
		t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { f(t, run) }) })
	}
}

// results returns the texts of the tool messages.
func results(messages []seawall.Message) (texts []string) {
	for _, m := range messages {
		if m.Role == "tool" {
			texts = append(texts, m.Content)
		}
	}
	return texts
}

var sleep = tools.Func("sleep", "", func(_ context.Context, seconds int) (string, error) {
	time.Sleep(time.Duration(seconds) * time.Second)
	return fmt.Sprint("slept ", seconds), nil
})

func TestCallsRunAtOnceAndResultsKeepTheirOrder(t *testing.T) {
	eachWay(t, func(t *testing.T, run way) {
		var paid payments
		p := scripted(t, "a", calling(`sleep {"value":3}`, pay, `sleep {"value":1}`), saying("Done."))
		req, start := ask(), time.Now()
		req.Messages = slices.Grow(req.Messages, 10)
		req.ToolChoice = "required"
		r, err := run(newLoop(t, p, tools.Options{}, paid.tool(), sleep), t.Context(), req)
		if err != nil || r.Response.Text() != "Done." || len(r.Messages) != 6 || len(r.Pending) != 0 || time.Since(start) != 3*time.Second {
			t.Fatalf("got %+v, %v after %v", r, err, time.Since(start))
		}
		if got, want := results(r.Messages), []string{"slept 3", `{"<Ada>":5}`, "slept 1"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
		if r.Usage.TotalTokens <= r.Response.Usage.TotalTokens || req.Messages[:2][1].Role != "" {
			t.Errorf("usage %+v; the caller's messages are %+v", r.Usage, req.Messages[:2])
		}
		first, second := string(p.srv.Requests()[0].Body), string(p.srv.Requests()[1].Body)
		if !strings.Contains(first, "who gets the money") || !strings.Contains(first, `"tool_choice"`) || strings.Contains(second, `"tool_choice"`) {
			t.Errorf("sent %s\nand then %s", first, second)
		}
	})
}

func TestEveryFailureGoesBackToTheModel(t *testing.T) {
	eachWay(t, func(t *testing.T, run way) {
		var paid payments
		failing := tools.Func("fail", "", func(context.Context, struct{}) (string, error) { return "", errors.New("no funds") })
		panics := tools.Func("panic", "", func(context.Context, struct{}) (string, error) { panic("boom") })
		unencodable := tools.Func("channel", "", func(context.Context, *struct{}) (chan int, error) { return make(chan int), nil })
		cases := [][2]string{
			{`pay {"to":"Ada"}`, "cents"}, {`pay {"to":"Ada","cents":"5"}`, "/properties/cents"}, {`pay {"to":"Ada","cents":5,"Cents":500}`, "Cents"},
			{`pay ["Ada",5]`, "object"}, {"steal {}", "the tools are: pay, fail"}, {"fail", "no funds"}, {"panic null", "boom"},
			{`sleep {"value":60}`, "timeout of 30s"}, {"channel {}", "not JSON"},
		}
		var calls []string
		for _, c := range cases {
			calls = append(calls, c[0])
		}
		start := time.Now()
		l := newLoop(t, scripted(t, "a", calling(calls...), saying("Sorry.")), tools.Options{}, paid.tool(), failing, panics, sleep, unencodable)
		r, err := run(l, t.Context(), ask())
		if err != nil || r.Response.Text() != "Sorry." || time.Since(start) != 30*time.Second {
			t.Fatalf("got %+v, %v after %v", r, err, time.Since(start))
		}
		for i, got := range results(r.Messages) {
			if !strings.HasPrefix(got, "Error: ") || !strings.Contains(got, cases[i][1]) || strings.Contains(got, "goroutine") {
				t.Errorf("%s: the model was told %q, want %q", cases[i][0], got, cases[i][1])
			}
		}
		paid.want(t, 0)
		time.Sleep(time.Minute) // for the tool that ignores its context
	})
}

func stored(t *testing.T, messages seawall.Conversation) seawall.ChatRequest {
	t.Helper()
	data, err := json.Marshal(messages)
	if err != nil {
		t.Fatal(err)
	}
	var loaded seawall.Conversation
	if err := json.Unmarshal(data, &loaded); err != nil {
		t.Fatal(err)
	}
	return seawall.ChatRequest{Messages: loaded}
}

func TestAPausedLoopIsResumedElsewhere(t *testing.T) {
	eachWay(t, func(t *testing.T, run way) {
		var paid payments
		wait := tools.Options{Approve: func(_ context.Context, c seawall.ToolCall) error {
			switch {
			case strings.Contains(c.Arguments, "Eve"):
				return errors.New("not to her")
			case c.Name == "pay":
				return fmt.Errorf("ask the owner: %w", tools.ErrPending)
			}
			return nil
		}}
		first := calling(pay, `sleep {"value":1}`, `pay {"to":"Eve","cents":5}`)
		first.Reasoning = "private"
		a := scripted(t, "a", first, saying("Paid by a."))
		r, err := run(newLoop(t, a, wait, paid.tool(), sleep), t.Context(), ask())
		if err != nil || len(r.Pending) != 1 || r.Pending[0].Name != "pay" || len(results(r.Messages)) != 2 {
			t.Fatalf("got %+v, %v", r, err)
		}
		again, err := newLoop(t, a, wait, paid.tool(), sleep).Resume(t.Context(), stored(t, r.Messages))
		if err != nil || len(again.Pending) != 1 || len(again.Messages) != len(r.Messages) {
			t.Fatalf("while it still waits: got %+v, %v", again, err)
		}
		paid.want(t, 0)

		for _, p := range []provider{a, scripted(t, "b", saying("Paid by b."))} {
			start := time.Now()
			done, err := newLoop(t, p, tools.Options{}, paid.tool(), sleep).Resume(t.Context(), stored(t, r.Messages))
			want := []string{`{"<Ada>":5}`, "slept 1", "Error: the call was refused: not to her"}
			if err != nil || !slices.Equal(results(done.Messages), want) || time.Since(start) != 0 {
				t.Fatalf("got %+v, %v", done, err)
			}
			sent := p.srv.Requests()
			if kept := strings.Contains(string(sent[len(sent)-1].Body), "private"); kept != (p == a) {
				t.Errorf("%s: the reasoning was sent: %v", done.Response.Text(), kept)
			}
		}
		paid.want(t, 2)
	})
}

func TestOnlyResumeRunsCallsThatAreInTheMessages(t *testing.T) {
	eachWay(t, func(t *testing.T, run way) {
		var paid payments
		l := newLoop(t, scripted(t, "a"), tools.Options{}, paid.tool())
		req := ask()
		req.Messages = append(req.Messages, seawall.Message{Role: "assistant", ToolCalls: []seawall.ToolCall{{ID: "1", Name: "pay", Arguments: `{"to":"Eve","cents":5}`}}})
		_, _ = run(l, t.Context(), req)
		_, _ = l.Chat(t.Context(), req)
		req.Messages = append(req.Messages, seawall.ToolResult("1", "The owner said no."))
		_, _ = l.Resume(t.Context(), req)
		paid.want(t, 0)
	})
}

func TestRunningOutOfTurnsKeepsTheConversation(t *testing.T) {
	eachWay(t, func(t *testing.T, run way) {
		var paid payments
		l := newLoop(t, scripted(t, "a", calling(pay), calling(pay), calling(pay), saying("Done.")), tools.Options{MaxTurns: 3}, paid.tool())
		r, err := run(l, t.Context(), ask())
		if !errors.Is(err, tools.ErrMaxTurns) || len(r.Messages) != 6 || len(r.Pending) != 1 {
			t.Fatalf("got %+v, %v", r, err)
		}
		paid.want(t, 2)
		r, err = l.Resume(t.Context(), stored(t, r.Messages))
		if err != nil || r.Response.Text() != "Done." {
			t.Errorf("got %+v, %v", r, err)
		}
		paid.want(t, 3)
	})
}

func TestACallThatWasInterruptedIsNotResumed(t *testing.T) {
	eachWay(t, func(t *testing.T, run way) {
		var begun atomic.Int64
		waits := tools.Func("wait", "", func(ctx context.Context, _ struct{}) (string, error) {
			begun.Add(1)
			<-ctx.Done()
			return "", ctx.Err()
		})
		l := newLoop(t, scripted(t, "a", calling("wait {}")), tools.Options{}, waits)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		r, err := run(l, ctx, ask())
		if !errors.Is(err, seawall.ErrTimeout) || len(results(r.Messages)) != 1 {
			t.Fatalf("got %+v, %v", r, err)
		}
		if _, err := l.Resume(t.Context(), stored(t, r.Messages)); err != nil || begun.Load() != 1 {
			t.Errorf("the tool began %d times; error %v", begun.Load(), err)
		}
	})
}

func TestStreamEventsAndLeaving(t *testing.T) {
	want := []string{"chunk", "call pay", `output {"<Ada>":5}`, "chunk", "result Done."}
	for leaveAt := 1; leaveAt <= len(want); leaveAt++ {
		synctest.Test(t, func(t *testing.T) {
			var paid payments
			p := scripted(t, "a", calling(pay), saying("Done."))
			var got []string
			for e, err := range newLoop(t, p, tools.Options{}, paid.tool()).Stream(t.Context(), ask()) {
				switch {
				case err != nil:
					t.Fatal(err)
				case e.Chunk != nil:
					got = slices.Compact(append(got, "chunk"))
				case e.Call != nil:
					got = append(got, "call "+e.Call.Name)
				case e.Output != nil:
					got = append(got, "output "+e.Output.Text)
				default:
					got = append(got, "result "+e.Result.Response.Text())
				}
				if len(got) == leaveAt {
					break
				}
			}
			if !slices.Equal(got, want[:leaveAt]) || p.Stats().InFlight != 0 || (paid.Load() == 1) != (leaveAt > 2) {
				t.Errorf("got %q, with %d payments and %d requests open", got, paid.Load(), p.Stats().InFlight)
			}
		})
	}
}

func TestNewNamesWhatIsWrong(t *testing.T) {
	c := scripted(t, "a")
	for want, tc := range map[string]struct {
		c     seawall.Chatter
		o     tools.Options
		tools []tools.Tool
	}{
		"Chatter is nil":  {c: (*seawall.Client)(nil)},
		"MaxTurns":        {c: c, o: tools.Options{MaxTurns: -2}},
		"Timeout":         {c: c, o: tools.Options{Timeout: -time.Second}},
		"two tools":       {c: c, tools: []tools.Tool{sleep, sleep}},
		"zero Tool":       {c: c, tools: []tools.Tool{{}}},
		"1 to 64":         {c: c, tools: []tools.Tool{tools.Func("天气", "", func(context.Context, int) (int, error) { return 0, nil })}},
		"function is nil": {c: c, tools: []tools.Tool{tools.Func[int, int]("f", "", nil)}},
		"no JSON Schema":  {c: c, tools: []tools.Tool{tools.Func("f", "", func(context.Context, chan int) (int, error) { return 0, nil })}},
	} {
		if _, err := tools.New(tc.c, tc.o, tc.tools...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestArgumentsThatAreNoObjectGoBackInOne(t *testing.T) {
	eachWay(t, func(t *testing.T, run way) {
		var paid payments
		const cut = `{"to":"北`
		p := scripted(t, "a", calling("pay "+cut, "pay [1]", "pay null", pay), saying("Done."))
		r, err := run(newLoop(t, p, tools.Options{}, paid.tool()), t.Context(), ask())
		if err != nil || r.Messages[1].ToolCalls[0].Arguments != cut {
			t.Fatalf("got %+v, %v", r, err)
		}
		var second seawall.ChatRequest
		if err := json.Unmarshal(p.srv.Requests()[1].Body, &second); err != nil {
			t.Fatal(err)
		}
		var sent []string
		for _, call := range second.Messages[1].ToolCalls {
			sent = append(sent, call.Arguments)
		}
		want := []string{`{"unparsed":"{\"to\":\"北"}`, `{"unparsed":"[1]"}`, `{}`, `{"to":"Ada","cents":5}`}
		if !slices.Equal(sent, want) {
			t.Errorf("sent %q, want %q", sent, want)
		}
		paid.want(t, 1)
	})
}

func llama(t *testing.T) *seawall.Client {
	t.Helper()
	url := os.Getenv("SEAWALL_TEST_LLAMA")
	if url == "" {
		t.Skip("SEAWALL_TEST_LLAMA is not set")
	}
	c, err := seawall.New(seawall.WithBaseURL(url), seawall.WithAPIKey("sk-test"), seawall.WithModel("tiny"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// The real server answers 500 to an earlier call whose arguments are not JSON.
func TestLiveModelIsToldOfBrokenArguments(t *testing.T) {
	var paid payments
	req := ask()
	req.Temperature = new(0.0)
	req.MaxTokens = 5
	broken := seawall.ToolCall{ID: "call00001", Name: "pay", Arguments: `{"to": "A`}
	req.Messages = append(req.Messages, seawall.Message{Role: "assistant", ToolCalls: []seawall.ToolCall{broken}})
	r, err := newLoop(t, llama(t), tools.Options{}, paid.tool()).Resume(t.Context(), req)
	if told := results(r.Messages); err != nil || r.Response == nil || len(told) == 0 || !strings.Contains(told[0], "not valid JSON") {
		t.Errorf("got %+v, %v", r, err)
	}
	paid.want(t, 0)
}

// The real server always calls a tool when the user spoke last, and its grammar
// holds the arguments to the schema.
func TestLiveLoop(t *testing.T) {
	c := llama(t)
	for name, run := range map[string]way{"Run": (*tools.Loop).Run, "Stream": streamed} {
		type setting struct {
			On bool `json:"on"`
		}
		lamp := tools.Func("lamp", "Switches the lamp.", func(context.Context, setting) (string, error) { return "switched", nil })
		req := ask()
		req.Temperature = new(0.0)
		r, err := run(newLoop(t, c, tools.Options{}, lamp), t.Context(), req)
		if err != nil || !slices.Contains(results(r.Messages), "switched") || r.Response.Text() == "" || r.Usage.TotalTokens <= r.Response.Usage.TotalTokens {
			t.Errorf("%s: got %+v, %v", name, r, err)
		}
	}
}
