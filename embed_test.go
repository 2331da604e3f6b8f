package seawall_test

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawalltest"
)

func numberedInputs(n int) (r seawall.EmbedRequest) {
	for i := range n {
		r.Input = append(r.Input, strconv.Itoa(i))
	}
	return r
}

// embedNumbers embeds each number as itself, backwards, and answers early batches last.
func embedNumbers(r seawalltest.Request) seawalltest.Reply {
	var data []string
	for i, text := range slices.Backward(r.Input) {
		data = append(data, fmt.Sprintf(`{"index":%d,"embedding":[%s]}`, i, text))
	}
	first, _ := strconv.Atoi(r.Input[0])
	body := fmt.Sprintf(`{"model":"e","data":[%s],"usage":{"prompt_tokens":%d}}`, strings.Join(data, ","), len(data))
	return seawalltest.Reply{Body: body, Delay: time.Second / time.Duration(first+1)}
}

func TestEmbedSplitsAndKeepsOrder(t *testing.T) {
	for name, tc := range map[string]struct {
		option           seawall.Option
		inputs, requests int
	}{
		"none":         {nil, 0, 0},
		"by default":   {nil, 250, 3},
		"configured":   {seawall.WithEmbedBatchSize(7), 70, 10},
		"off":          {seawall.WithEmbedBatchSize(seawall.Off), 3000, 1},
		"at OpenAI":    {seawall.WithBaseURL("https://api.openai.com/v1"), 2049, 2},
		"at DashScope": {seawall.WithBaseURL("https://dashscope.aliyuncs.com/compatible-mode/v1"), 25, 3},
		"by tokens":    {seawall.WithTokenEstimator(func(string) int { return 90_000 }), 5, 3},
		"with no room": {seawall.WithConcurrency(seawall.Concurrency{Limit: 1, Queue: seawall.Off}), 500, 5},
	} {
		virtual(t, name, func(t *testing.T) {
			c, srv := connect(t, seawalltest.Options{Answer: embedNumbers}, tc.option)
			resp, err := c.Embed(t.Context(), numberedInputs(tc.inputs))
			if err != nil {
				t.Fatal(err)
			}
			if len(resp.Vectors) != tc.inputs || resp.Usage.TotalTokens != tc.inputs || resp.Meta.Attempts != tc.requests || srv.Stats().PeakInFlight > 4 {
				t.Errorf("%d vectors, %+v, %+v, %+v", len(resp.Vectors), resp.Usage, resp.Meta, srv.Stats())
			}
			for i, v := range resp.Vectors {
				if v[0] != float32(i) {
					t.Fatalf("vector %d is %v", i, v)
				}
			}
		})
	}
}

func TestEmbedBody(t *testing.T) {
	p := playing(wireReply{Body: `{"data":[{"embedding":[1]}]}`})
	req := seawall.EmbedRequest{Input: []string{"海堤"}, Dimensions: 1, Extra: map[string]any{"input_type": "query"}}
	if _, err := p.client(t).Embed(t.Context(), req); err != nil {
		t.Fatal(err)
	}
	wantJSON(t, p.sent[0], `{"model":"m","input":["海堤"],"dimensions":1,"encoding_format":"float","input_type":"query"}`)

	_, err := p.client(t).Embed(t.Context(), seawall.EmbedRequest{Input: []string{"a", ""}})
	wantKind(t, err, seawall.ErrBadRequest)
	if wantText(t, err, "Input[1]"); len(p.sent) != 1 {
		t.Error("an empty input was sent")
	}
}

func TestEmbedReplies(t *testing.T) {
	for name, tc := range map[string]struct{ data, problem string }{
		"no indexes":      {`{"embedding":[1]},{"embedding":[2]}`, ""},
		"zero left out":   {`{"index":1,"embedding":[2]},{"embedding":[1]}`, ""},
		"no data":         {``, "no embeddings"},
		"too many":        {`{"embedding":[1]},{"embedding":[2]},{"embedding":[3]}`, "3 vectors for 2"},
		"repeated index":  {`{"index":1,"embedding":[1]},{"index":1,"embedding":[2]}`, "repeated"},
		"index too large": {`{"index":1,"embedding":[1]},{"index":2,"embedding":[2]}`, "out of range"},
		"uneven":          {`{"embedding":[1]},{"embedding":[2,3]}`, "size"},
		"null vector":     {`{"embedding":null},{"embedding":null}`, "empty"},
		"null number":     {`{"embedding":[1,2]},{"embedding":[2,null]}`, "finite"},
		"NaN in base64":   {`{"embedding":"AADAfw=="},{"embedding":[2]}`, "finite"},
		"odd base64":      {`{"embedding":"AAA="},{"embedding":[2]}`, "wrong JSON type"},
		"nested":          {`{"embedding":[[1]]},{"embedding":[[2]]}`, "wrong JSON type"},
	} {
		w := wireCase{Call: "embed", Responses: []wireReply{{Body: `{"data":[` + tc.data + `]}`}}, Want: wireWant{Vectors: [][]float32{{1}, {2}}}}
		if tc.problem != "" {
			w.Want.Error, w.Want.ErrorContains = "protocol", tc.problem
		}
		t.Run(name, w.run)
	}
	t.Run("batch too large", wireCase{
		Call: "embed", Responses: []wireReply{{Status: 400, Body: errorBody("InvalidParameter", "", "batch size is invalid, it should not be larger than 10")}},
		Want: wireWant{Vectors: [][]float32{{1}}, Error: "bad_request", ErrorContains: "WithEmbedBatchSize"},
	}.run)
}

func TestEmbedFailsAsAWhole(t *testing.T) {
	third := func(reply seawalltest.Reply) seawalltest.Options {
		return seawalltest.Options{Answer: func(r seawalltest.Request) seawalltest.Reply {
			if r.Input[0] == "2" {
				return reply
			}
			return embedNumbers(r)
		}}
	}
	one := seawall.WithEmbedBatchSize(1)
	virtual(t, "a refusal stops the rest", func(t *testing.T) {
		c, srv := connect(t, third(seawalltest.Reply{Status: 401}), one)
		_, err := c.Embed(t.Context(), numberedInputs(100))
		if wantKind(t, err, seawall.ErrAuth); srv.Stats().Requests > 5 {
			t.Errorf("%d requests", srv.Stats().Requests)
		}
	})
	virtual(t, "sizes differ between batches", func(t *testing.T) {
		c, _ := connect(t, third(seawalltest.Reply{Body: `{"data":[{"embedding":[1,2]}]}`}), one)
		_, err := c.Embed(t.Context(), numberedInputs(4))
		wantKind(t, err, seawall.ErrProtocol)
	})
	virtual(t, "Total covers all batches", func(t *testing.T) {
		c, _ := connect(t, seawalltest.Options{Delay: time.Second}, one, seawall.WithTimeouts(seawall.Timeouts{Total: 2500 * time.Millisecond}))
		start := time.Now()
		_, err := c.Embed(t.Context(), numberedInputs(100))
		if wantKind(t, err); time.Since(start) > 2500*time.Millisecond {
			t.Errorf("%v after %v", err, time.Since(start))
		}
	})
	virtual(t, "cancelled before it starts", func(t *testing.T) {
		c, _ := connect(t, seawalltest.Options{}, one)
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		_, err := c.Embed(ctx, numberedInputs(10))
		wantKind(t, err, context.Canceled)
	})
}

func TestEmbedRetriesOnlyTheFailedBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, srv := connect(t, seawalltest.Options{Answer: embedNumbers}, seawall.WithEmbedBatchSize(1))
		srv.Script(seawalltest.Reply{Status: 500})
		resp, err := c.Embed(t.Context(), numberedInputs(3))
		if err != nil || !reflect.DeepEqual(resp.Vectors, [][]float32{{0}, {1}, {2}}) || resp.Meta.Attempts != 4 || resp.Model != "e" {
			t.Errorf("%+v, %v", resp, err)
		}
	})
}
