package seawall_test

import (
	"net/http"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/limiter"
)

const ranking = `{"results":[{"index":0,"relevance_score":-1},{"index":1,"relevance_score":2}],"usage":{"total_tokens":7}}`

var toRank = seawall.RerankRequest{Query: "海", Documents: []string{"wall", "sea"}}

func TestRerank(t *testing.T) {
	c := answering(func(r *http.Request, body string) wireReply {
		wantJSON(t, body, `{"model":"m","query":"海","documents":["wall","sea"],"top_n":2}`)
		if r.URL.Path != "/v1/rerank" {
			t.Error(r.URL)
		}
		return wireReply{Body: ranking}
	}).client(t)
	got, err := c.Rerank(t.Context(), toRank)
	want := &seawall.RerankResponse{
		Results: []seawall.RerankResult{{Index: 1, Score: 2}, {Index: 0, Score: -1}},
		Usage:   seawall.Usage{PromptTokens: 7, TotalTokens: 7},
		Meta:    seawall.Meta{Attempts: 1, Source: "provider.test/m"},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%+v, %v", got, err)
	}

	if got, err := c.Rerank(t.Context(), seawall.RerankRequest{Query: "q"}); err != nil || len(got.Results) != 0 {
		t.Errorf("no documents: %+v, %v", got, err)
	}
	for field, req := range map[string]seawall.RerankRequest{"Query": {Documents: toRank.Documents}, "TopN": {Query: "q", TopN: -1}} {
		_, err := c.Rerank(t.Context(), req)
		wantKind(t, err, seawall.ErrBadRequest)
		wantText(t, err, field)
	}
}

func TestRerankIsDefended(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := playing(wireReply{Status: 503}, wireReply{Body: ranking[:20]}, wireReply{Body: ranking}).client(t)
		if resp, err := c.Rerank(t.Context(), toRank); err != nil || resp.Meta.Attempts != 3 {
			t.Errorf("retries: %+v, %v", resp, err)
		}

		c = playing(wireReply{Body: ranking}).client(t, seawall.WithQuota(seawall.Quota{Requests: limiter.PerMinute(1)}))
		start := time.Now()
		for range 2 {
			if _, err := c.Rerank(t.Context(), toRank); err != nil {
				t.Fatal(err)
			}
		}
		if took := time.Since(start); took < time.Minute {
			t.Errorf("two calls under a quota of one a minute took %v", took)
		}

		c = playing(wireReply{Status: 503}).client(t, noRetry, seawall.WithBreaker(seawall.Breaker{ConsecutiveFailures: 2, OpenFor: time.Hour}))
		var err error
		for range 3 {
			_, err = c.Rerank(t.Context(), toRank)
		}
		wantKind(t, err, seawall.ErrCircuitOpen)
	})
}
