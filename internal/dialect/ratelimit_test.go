package dialect

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// headers reads fields of the form name=value.
func headers(fields string) http.Header {
	h := http.Header{}
	for field := range strings.FieldsSeq(fields) {
		name, value, _ := strings.Cut(field, "=")
		h.Set(name, strings.ReplaceAll(value, "_", " "))
	}
	return h
}

func TestWindows(t *testing.T) {
	// The clock of a synctest bubble starts at 2000-01-01T00:00:00Z.
	for name, tc := range map[string]struct {
		fields string
		want   []Window
	}{
		"OpenAI": {
			"x-ratelimit-limit-tokens=9000 x-ratelimit-remaining-tokens=10 x-ratelimit-reset-tokens=6m0s",
			[]Window{{Name: "Tokens", Unit: Tokens, Limit: 9000, Remaining: 10, Reset: 6 * time.Minute}},
		},
		"Azure": {
			"x-ratelimit-remaining-requests=7 x-ratelimit-renewalperiod-requests=10 x-ratelimit-remaining-tokens=500",
			[]Window{
				{Name: "Requests", Limit: -1, Remaining: 7, Period: 10 * time.Second},
				{Name: "Tokens", Unit: Tokens, Limit: -1, Remaining: 500},
			},
		},
		"periods in the names": {
			"x-ratelimit-remaining-req-10-second=3 x-ratelimit-remaining-requests-day=9 x-ratelimit-reset-tokens-minute=0.5",
			[]Window{
				{Name: "Req-10-Second", Limit: -1, Remaining: 3, Period: 10 * time.Second},
				{Name: "Requests-Day", Limit: -1, Remaining: 9, Period: 24 * time.Hour},
				{Name: "Tokens-Minute", Unit: Tokens, Limit: -1, Remaining: -1, Reset: time.Second / 2, Period: time.Minute},
			},
		},
		"Anthropic": {
			"anthropic-ratelimit-requests-remaining=4 anthropic-ratelimit-requests-reset=2000-01-01T00:00:20Z",
			[]Window{{Name: "Requests", Limit: -1, Remaining: 4, Reset: 20 * time.Second, Dated: true, Bucket: true}},
		},
		"a server whose clock differs": {
			"date=Sat,_01_Jan_2000_01:00:00_GMT anthropic-ratelimit-requests-reset=2000-01-01T01:00:20Z",
			[]Window{{Name: "Requests", Limit: -1, Remaining: -1, Reset: 20 * time.Second, Dated: true, Bucket: true}},
		},
		"tokens that repeat the output's": {
			"anthropic-ratelimit-tokens-limit=8000 anthropic-ratelimit-output-tokens-limit=8000",
			[]Window{{Name: "Output-Tokens", Unit: OutputTokens, Limit: 8000, Remaining: -1, Rounding: 500, Bucket: true}},
		},
		"values that are no numbers": {
			"x-ratelimit-limit-requests=many x-ratelimit-remaining-requests=9223372036854775807 x-ratelimit-reset-requests=12:30",
			[]Window{{Name: "Requests", Limit: -1, Remaining: -1}},
		},
		"names that are not understood": {
			"x-ratelimit-remaining-images=0 x-ratelimit-remaining-tokens-query-cost=0 anthropic-ratelimit-unified-reset=5", nil,
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			got := Windows(headers(tc.fields), nil)
			slices.SortFunc(got, func(a, b Window) int { return cmp.Compare(a.Name, b.Name) })
			if !slices.Equal(got, tc.want) {
				t.Errorf("%s: got %+v, want %+v", name, got, tc.want)
			}
		})
	}
}

func TestWaitIsForTheQuotaThatRanOut(t *testing.T) {
	for fields, want := range map[string]time.Duration{
		"x-ratelimit-remaining-tokens=0 x-ratelimit-reset-tokens=2s x-ratelimit-remaining-requests=5 x-ratelimit-reset-requests=1h": 2 * time.Second,
		"x-ratelimit-reset-tokens-minute=3 x-ratelimit-reset-requests-day=7200":                                                     3 * time.Second,
		"x-ratelimit-reset-tokens-minute=3 x-ratelimit-remaining-requests-day=0 x-ratelimit-reset-requests-day=7200":                2 * time.Hour,
		"anthropic-ratelimit-requests-remaining=0 anthropic-ratelimit-requests-reset=2000-01-01T00:00:20Z":                          20 * time.Second,
		"x-ratelimit-remaining-tokens=0": 0,
	} {
		synctest.Test(t, func(t *testing.T) {
			if got := Wait(&Failure{}, headers(fields), true); got != want {
				t.Errorf("%s: got %v, want %v", fields, got, want)
			}
			if got := Wait(&Failure{}, headers(fields), false); got != 0 {
				t.Errorf("%s: got %v for a failure that is no rate limit", fields, got)
			}
		})
	}
}
