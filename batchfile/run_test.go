package batchfile_test

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/batchfile"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/limiter"
	"github.com/seawall-go/seawall/seawalltest"
)

func TestResumeAfterACrashAtAnyByte(t *testing.T) {
	j := newJob(t, "in.jsonl", prompts(2), seawalltest.Options{})
	j.run()
	whole := j.read(j.out)
	first := strings.Index(whole, "\n")
	for n := range len(whole) + 1 {
		if n > 30 && n%7 != 0 && n < len(whole)-3 && (n < first-3 || n > first+3) {
			continue // each costs a sync
		}
		kept := strings.Count(whole[:min(n+1, len(whole))], "\n")
		left := whole[:n]
		if n%5 == 1 { // as after a power cut
			left, kept = left+"\x00\x00\x00", strings.Count(left, "\n")
		}
		j.write(j.out, left)
		before := j.provider.Stats().Requests
		if s := j.run(); s.Resumed != kept || j.provider.Stats().Requests-before != 2-kept {
			t.Fatalf("after %d bytes: %v, want %d kept", n, s, kept)
		}
		j.wantAnswers(2)
	}
}

func TestResumeFollowsIDsNotLines(t *testing.T) {
	j := newJob(t, "in.jsonl", prompts(2), seawalltest.Options{})
	j.run()
	j.write(j.in, `{"id":3,"prompt":"问3"}
		{"custom_id":"2","body":{"messages":[{"content":"\u95ee2","role":"user"}],"model":"m"}}
		{"prompt":"问1","id":1,"note":"mine"}`)
	if s := j.run(); s.Resumed != 2 || j.provider.Stats().Requests != 3 {
		t.Errorf("got %v", s)
	}
	j.wantAnswers(3)
}

func TestOutputThatIsNotThisJobs(t *testing.T) {
	const changed, foreign = "have changed", "not written by a seawall batch"
	for name, tc := range map[string]struct {
		change func(*job)
		words  string
	}{
		"prompt":     {func(j *job) { j.write(j.in, strings.Replace(prompts(9), "问2", "other", 1)) }, `"2" (line 2 of the input) ` + changed},
		"model":      {func(j *job) { j.Model = "other" }, changed},
		"system":     {func(j *job) { j.System = "other" }, changed},
		"max tokens": {func(j *job) { j.MaxTokens = 5 }, changed},
		"tag":        {func(j *job) { j.Tag = "other" }, changed},
		"shard":      {func(j *job) { j.Shards = 2 }, "another shard"},
		"input":      {func(j *job) { j.write(j.in, prompts(1)) }, "not in the input"},
		"doubled":    {func(j *job) { j.write(j.out, j.read(j.out)+j.read(j.out)) }, "a second time"},
		"damaged":    {func(j *job) { j.write(j.out, j.read(j.out)+"{\"id\n"+j.read(j.out)) }, "line 9: this line was " + foreign},
		"added to":   {func(j *job) { j.write(j.out, j.read(j.out)+"my note") }, foreign},
		"newer":      {func(j *job) { j.write(j.out, `{"id":"batch_req_seawall2-x","response":7}`+"\n") }, "upgrade seawall"},
		"notes":      {func(j *job) { j.write(j.out, "my notes") }, foreign},
		"other JSON": {func(j *job) { j.write(j.out, `{"id":"a",`) }, foreign},
		"OpenAI's":   {func(j *job) { j.write(j.out, `{"id":"batch_req_1","custom_id":"1","response":{}}`) }, foreign},
		"errors":     {func(j *job) { j.write(j.errs, "my notes\n") }, "out.errors.jsonl: line 1"},
		"an output":  {func(j *job) { j.write(j.errs, j.read(j.out)) }, "this is an answer"},
		"the input":  {func(j *job) { j.out = j.in }, "is the input"},
		"linked":     {func(j *job) { j.must(os.Link(j.in, j.errs)) }, "is the input"},
	} {
		t.Run(name, func(t *testing.T) {
			j := newJob(t, "in.jsonl", prompts(8), seawalltest.Options{})
			j.run()
			j.write(j.in, prompts(9))
			tc.change(j)
			j.refused(batchfile.ErrOutput, tc.words)
		})
	}
}

// The fixture was written by the first release, with these options.
func TestFormat1(t *testing.T) {
	j := newJob(t, "in.jsonl", "", seawalltest.Options{})
	j.Options = batchfile.Options{Model: "m", System: "Be brief.", MaxTokens: 50, Tag: "t", Shard: 1, Shards: 2}
	j.write(j.in, j.read("testdata/v1/in.jsonl"))
	j.write(j.out, j.read("testdata/v1/out.jsonl"))
	j.write(j.errs, j.read("testdata/v1/out.errors.jsonl"))
	failed := j.results(j.errs)
	if s := j.run(); s.Rows != 7 || s.Resumed != 6 || s.Done != 7 || len(failed) != 1 {
		t.Errorf("got %v", s)
	}
	for id, r := range failed {
		if got := j.results(j.out)[id].ID; got != r.ID {
			t.Errorf("row %s has the id %q, and had %q", id, got, r.ID)
		}
	}
}

func TestFailedRowsAreTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var status atomic.Int32
		j := newJob(t, "in.jsonl", prompts(1000), seawalltest.Options{Delay: time.Second, Answer: func(r seawalltest.Request) seawalltest.Reply {
			if strings.HasSuffix(r.Prompt, "33") || strings.HasSuffix(r.Prompt, "55") {
				return seawalltest.Reply{Status: int(status.Load())}
			}
			return seawalltest.Reply{}
		}})
		// On the second run the bad rows are alone, and must not pass for an outage.
		for _, tc := range []struct {
			status int
			code   string
		}{{500, "server"}, {500, "server"}, {400, "bad_request"}} {
			status.Store(int32(tc.status))
			j.connect()
			s := j.run()
			j.wantAnswers(980)
			failed := j.results(s.ErrorsPath)
			if r := failed["133"]; s.Failed != 20 || len(failed) != 20 || r.Error.Code != tc.code || r.Response.StatusCode != tc.status ||
				r.Response.Body.Error.Message == "" || r.Response.RequestID == "" || !strings.Contains(s.String(), j.errs) {
				t.Fatalf("got %v and %+v", s, r)
			}
		}

		before := j.read(j.errs)
		j.write(j.errs, before+before+`{"id":"batch_`) // as a killed run may leave it
		status.Store(http.StatusUnauthorized)
		if _, err := j.try(); err == nil || j.read(j.errs) != before {
			t.Errorf("a run that got nowhere (%v) left the errors file as %s", err, j.read(j.errs))
		}

		status.Store(0)
		j.run()
		j.wantAnswers(1000)
		if _, err := os.Stat(j.errs); err == nil {
			t.Error("the errors file is still there")
		}
	})
}

func TestAnswersOfAnyChatter(t *testing.T) {
	j := newJob(t, "in.jsonl", prompts(4), seawalltest.Options{})
	j.chatter = seawall.ChatFunc(func(_ context.Context, req seawall.ChatRequest) (*seawall.ChatResponse, error) {
		text := req.Messages[0].Content
		r := &seawall.ChatResponse{Choices: []seawall.Choice{{Message: seawall.Message{Content: text}}}}
		switch text {
		case "问1":
			r.Choices[0].FinishReason, r.Usage = "length", seawall.Usage{PromptTokens: 3, CompletionTokens: 4}
		case "问2":
			r.Raw = []byte("\n{\n \"x\": \"\xe4\",\r\n \"choices\": [{\"message\": {\"content\": \"问2\"}}]\n}\n")
		case "问3":
			r.Meta = seawall.Meta{Degraded: true, Cause: seawall.ErrContextLength}
		default:
			return nil, &seawall.APIError{StatusCode: 418, Message: "a page", Body: []byte("<html>")}
		}
		return r, nil
	})
	s := j.run()
	j.wantAnswers(2)
	failed := j.results(j.errs)
	if s.Failed != 2 || s.Truncated != 1 || s.PromptTokens != 3 || s.CompletionTokens != 4 ||
		failed["3"].Error.Code != "degraded" || failed["4"].Response.Body.Error.Message != "a page" {
		t.Errorf("got %v and %s", s, j.read(j.errs))
	}
	if out := j.read(j.out); strings.ToValidUTF8(out, "") != out {
		t.Errorf("the output is not UTF-8: %q", out)
	}
}

func TestShardsCoverEachRowOnce(t *testing.T) {
	j := newJob(t, "in.jsonl", prompts(300), seawalltest.Options{})
	joined := j.out
	for i := range 3 {
		j.Shard, j.Shards, j.out = i, 3, fmt.Sprint(joined, i)
		if s := j.run(); s.Rows < 70 || s.Done != s.Rows {
			t.Errorf("shard %d: %v", i, s)
		}
		j.write(joined, j.read(joined)+j.read(j.out))
	}
	j.Shard, j.Shards, j.out = 0, 0, joined
	if j.wantAnswers(300); j.run().Resumed != 300 {
		t.Error("the joined outputs do not resume")
	}
}

func TestInterruptions(t *testing.T) {
	// Each happens when four rows are done and four in flight.
	for name, tc := range map[string]struct {
		happen func(j *job, stop, cancel func())
		kind   error
		words  string
		done   int
	}{
		"stop":   {func(_ *job, stop, _ func()) { stop() }, context.Canceled, "asked to stop", 8},
		"cancel": {func(_ *job, _, cancel func()) { cancel() }, context.Canceled, "", 4},
		"key":    {func(j *job, _, _ func()) { j.provider.SetFaults(seawalltest.Fault{Rate: 1, Status: 401}) }, seawall.ErrAuth, "", 8},
		"outage": {func(j *job, _, _ func()) { j.provider.SetFaults(seawalltest.Fault{Rate: 1, Status: 503}) }, seawall.ErrServer, "MaxPause", 8},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				j := newJob(t, "in.jsonl", prompts(40), seawalltest.Options{Delay: time.Second})
				stop := make(chan struct{})
				j.Workers, j.Stop = 4, stop
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				time.AfterFunc(1500*time.Millisecond, func() { tc.happen(j, func() { close(stop) }, cancel) })
				s, err := batchfile.Run(ctx, j.chatter, j.in, j.out, j.Options)
				j.wantError(err, seawall.ErrBatchStopped)
				j.wantError(err, tc.kind, tc.words)
				if j.wantAnswers(tc.done); s.Done != tc.done || s.Failed != 0 || j.read(j.errs) != "" {
					t.Errorf("got %v", s)
				}
				j.provider.SetFaults()
				j.Stop = nil
				j.run()
				j.wantAnswers(40)
			})
		})
	}
}

func TestTwoRunsOnOneOutput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := newJob(t, "in.jsonl", prompts(200), seawalltest.Options{Delay: time.Second})
		first := make(chan error)
		go func() { _, err := j.try(); first <- err }()
		time.Sleep(1500 * time.Millisecond)
		j.refused(batchfile.ErrLocked, j.out)
		j.must(<-first)
		j.wantAnswers(200)
	})
}

func TestFilesChangedDuringARun(t *testing.T) {
	padded := strings.ReplaceAll(prompts(400), "\n", strings.Repeat(" ", 1000)+"\n") // past any buffer
	changes := map[string]func(*job){
		"input edited": func(j *job) { j.write(j.in, strings.Replace(padded, "问399", "问000", 1)) },
		"input cut":    func(j *job) { j.write(j.in, strings.Split(padded, `{"id": 300`)[0]) },
		"output wiped": func(j *job) { j.write(j.out, "") },
	}
	if runtime.GOOS != "windows" { // which does not allow it
		changes["output deleted"] = func(j *job) { j.must(os.Remove(j.out)) }
	}
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				j := newJob(t, "in.jsonl", padded, seawalltest.Options{Delay: time.Second})
				time.AfterFunc(1500*time.Millisecond, func() { changes[name](j) })
				_, err := j.try()
				j.wantError(err, seawall.ErrBatchStopped, "changed during the run")
				j.write(j.in, padded)
				j.run()
				j.wantAnswers(400)
			})
		})
	}
}

func TestProgressLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := newJob(t, "in.jsonl", prompts(300), seawalltest.Options{Delay: 900 * time.Millisecond})
		var progress strings.Builder
		j.Workers, j.Progress = 9, &progress
		j.provider.Script(seawalltest.Reply{Status: 400, Body: `{"error":{"message":"no\u001b[2Jgood"}}`})
		time.AfterFunc(15*time.Second, func() { j.provider.SetFaults(seawalltest.Fault{Rate: 1, Status: 429, RetryAfter: 3 * time.Minute}) })
		time.AfterFunc(time.Minute, func() { j.provider.SetFaults() })
		j.run()
		for _, want := range []string{
			"300 rows, 0 done already", "HTTP 400: no [2Jgood", "99/300 done, 1 failed, 10.0/s, ", " tokens, 20s left\n",
			"Paused until the provider recovers: ", "HTTP 429", "paused: rate limited",
		} {
			if !strings.Contains(progress.String(), want) {
				t.Errorf("no %q in:\n%s", want, &progress)
			}
		}
	})
}

func TestFallbackDoesNotHideAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := newJob(t, "in.jsonl", prompts(300), seawalltest.Options{Faults: []seawalltest.Fault{{Rate: 1, Status: 503}}})
		var wasted atomic.Int64
		j.Workers, j.chatter = 10, fallback.Chain(fallback.Options{}, j.chatter,
			seawall.ChatFunc(func(context.Context, seawall.ChatRequest) (*seawall.ChatResponse, error) {
				wasted.Add(1)
				return &seawall.ChatResponse{}, nil
			}))
		time.AfterFunc(time.Minute, func() { j.provider.SetFaults() })
		if s := j.run(); s.Done != 300 || wasted.Load() > 40 {
			t.Errorf("%v, with %d answers from the fallback", s, wasted.Load())
		}
	})
}

func TestKeepDegradedKeepsASecondKeysAnswers(t *testing.T) {
	j := newJob(t, "in.jsonl", prompts(20), seawalltest.Options{})
	empty := seawall.ChatFunc(func(context.Context, seawall.ChatRequest) (*seawall.ChatResponse, error) {
		return nil, seawall.ErrQuotaExhausted
	})
	j.chatter = fallback.Chain(fallback.Options{}, empty, j.chatter)
	j.KeepDegraded = true
	j.run()
	if j.wantAnswers(20); j.provider.Stats().Requests != 20 {
		t.Errorf("%d requests for 20 rows", j.provider.Stats().Requests)
	}
}

func TestFlawedAnswersAreCountedAndEmptyOnesFail(t *testing.T) {
	choices := map[string]seawall.Choice{
		"good":     {Message: seawall.Message{Content: `{"n": 1}`}},
		"cut":      {Message: seawall.Message{Content: `{"n"`}, FinishReason: "MAX_TOKENS"},
		"refused":  {Message: seawall.Message{Refusal: "No."}},
		"filtered": {FinishReason: "content_filter: PROHIBITED_CONTENT"},
		"off":      {Message: seawall.Message{Content: `{"n": "one"}`}},
		"prose":    {Message: seawall.Message{Content: "One."}},
		"blank":    {Message: seawall.Message{Content: " "}},
		"thinks":   {Message: seawall.Message{Content: "<think>Well</think>"}},
		"reasons":  {Message: seawall.Message{Reasoning: "Well"}, FinishReason: "length"},
	}
	const format = `{"type":"json_schema","json_schema":{"name":"n","schema":{"type":"object","properties":{"n":{"type":"integer"}}}}}`
	var input strings.Builder
	for name := range choices {
		fmt.Fprintf(&input, `{"id":%q,"prompt":%[1]q,"response_format":%s}`+"\n", name, format)
	}
	j := newJob(t, "in.jsonl", input.String(), seawalltest.Options{})
	j.chatter = seawall.ChatFunc(func(_ context.Context, req seawall.ChatRequest) (*seawall.ChatResponse, error) {
		return &seawall.ChatResponse{Choices: []seawall.Choice{choices[req.Messages[0].Content]}}, nil
	})

	s := j.run()
	if s.Done != 6 || s.Truncated != 1 || s.Refused != 1 || s.Filtered != 1 || s.OffSchema != 2 || strings.Count(s.String(), "\n") != 5 {
		t.Errorf("got %#v", s)
	}
	failed := j.results(j.errs)
	if len(failed) != 3 || failed["blank"].Error.Code != "empty" || failed["thinks"].Error.Code != "empty" || failed["reasons"].Error.Code != "truncated" {
		t.Errorf("the failures are %s", j.read(j.errs))
	}
	if strings.Count(j.read(j.out), `"id":"batch_req_seawall1-`) != 6 {
		t.Errorf("the output is not of version 1: %s", j.read(j.out))
	}
}

func TestAnotherProtocolsAnswerIsStoredAsAChatCompletion(t *testing.T) {
	j := newJob(t, "in.jsonl", prompts(1), seawalltest.Options{})
	j.chatter = seawall.ChatFunc(func(context.Context, seawall.ChatRequest) (*seawall.ChatResponse, error) {
		return &seawall.ChatResponse{
			Choices: []seawall.Choice{{Message: seawall.Assistant("问1"), FinishReason: "end_turn"}},
			Usage:   seawall.Usage{PromptTokens: 9, CacheWriteTokens: 7},
			Raw:     []byte(`{"type":"message","content":[{"type":"text","text":"问1"}],"stop_reason":"end_turn"}`),
		}, nil
	})
	j.run()
	j.wantAnswers(1)
	for _, want := range []string{`"finish_reason":"stop"`, `"cache_write_tokens":7`, `"created":`} {
		if !strings.Contains(j.read(j.out), want) {
			t.Errorf("no %s in %s", want, j.read(j.out))
		}
	}
}

func TestTimeLeftKnowsThatAQuotaComesInBursts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := newJob(t, "in.jsonl", prompts(1600), seawalltest.Options{Delay: time.Second})
		c, err := seawall.New(seawall.WithBaseURL(j.provider.URL), seawall.WithHTTPTransport(j.provider.Transport()),
			seawall.WithQuota(seawall.Quota{Requests: limiter.PerMinute(100)}))
		j.must(err)
		defer c.Close()
		var progress strings.Builder
		j.chatter = c
		j.Progress = &progress
		took := j.run().Elapsed

		estimates := regexp.MustCompile(`(\w+) left`).FindAllStringSubmatch(progress.String(), -1)
		for i, m := range estimates {
			said, err := time.ParseDuration(m[1])
			j.must(err)
			if truth := took - time.Duration(i+1)*10*time.Second; (said - truth).Abs() > time.Minute+truth/5 {
				t.Errorf("it said %v with %v left", said, truth)
			}
		}
		if len(estimates) < 80 {
			t.Errorf("%d estimates in %v", len(estimates), took)
		}
	})
}
