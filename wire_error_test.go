package seawall_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/seawall-go/seawall"
)

func errorBody(code any, typ, message string) string {
	return fmt.Sprintf(`{"error":{"code":%#v,"type":%q,"message":%q}}`, code, typ, message)
}

func baseResp(code int, message string) string {
	return fmt.Sprintf(`{"choices":null,"base_resp":{"status_code":%d,"status_msg":%q}}`, code, message)
}

func TestProviderErrors(t *testing.T) {
	const retried, final = 3, 1
	type row struct {
		status   int
		body     string
		kind     string
		requests int
		contains string
	}
	rows := map[string]row{
		"null code":          {400, `{"error":{"code":null,"message":"no such field"}}`, "bad_request", final, "no such field"},
		"error is a string":  {400, `{"error":"no such field"}`, "bad_request", final, "no such field"},
		"string in a 200":    {200, `{"error":"worker died"}`, "server", retried, "worker died"},
		"throttle in a 200":  {200, `{"error":"Rate limit exceeded"}`, "rate_limit", retried, ""},
		"status in a 200":    {200, `{"error":{"status":401,"message":"who are you"}}`, "auth", final, ""},
		"type in a 200":      {200, errorBody("", "invalid_request_error", "no"), "bad_request", final, ""},
		"array in a 200":     {200, `[{"error":{"code":503,"message":"busy"}}]`, "server", retried, "busy"},
		"flat in a 200":      {200, `{"object":"error","message":"no such field","code":400}`, "bad_request", final, "no such field"},
		"msg in a 200":       {200, `{"code":401,"msg":"token expired","success":false}`, "auth", final, "token expired"},
		"in a choice":        {200, `{"choices":[{"message":{"content":"Hel"},"error":{"code":502,"message":"gone"}}]}`, "server", retried, "gone"},
		"as a finish reason": {200, `{"choices":[{"message":{"content":"Hel"},"finish_reason":"network_error"}]}`, "server", retried, "network_error"},
		"message is object":  {422, `{"object":"error","message":{"detail":[{"loc":["body","foo"],"msg":"Extra inputs"}]}}`, "bad_request", final, "foo"},
		"only detail":        {401, `{"detail":"Unauthorized"}`, "auth", final, "Unauthorized"},
		"blank error field":  {400, `{"error":{},"message":"no such field"}`, "bad_request", final, "no such field"},
		"list of errors":     {400, `{"errors":[{"code":5006,"message":"no such field"}]}`, "bad_request", final, "no such field"},
		"event as a body":    {429, "event:error\ndata:" + errorBody("Arrearage", "", "pay") + "\n\n", "quota", final, "pay"},
		"byte order mark":    {429, "\ufeff" + errorBody("insufficient_quota", "", "pay"), "quota", final, "pay"},
		"upstream's words":   {400, `{"error":{"message":"Provider returned error","metadata":{"raw":"prompt is too long"}}}`, "context_length", final, "too long"},
		"no body":            {503, ``, "server", retried, "Service Unavailable"},
		"web page":           {522, `<html><title>Connection timed out</title></html>`, "server", retried, "522: Connection timed out"},
		"web page in a 200":  {200, `<!doctype html><html></html>`, "protocol", final, "/v1"},
		"text in a 200":      {200, `Service is up`, "protocol", final, "/v1"},
		"no choices":         {200, `{"id":"c1","choices":[]}`, "protocol", final, "no choices"},
		"nothing in a 200":   {200, ``, "interrupted", retried, ""},
		"not found":          {404, `404 page not found`, "bad_request", final, "/v1"},
		"request timeout":    {408, ``, "server", retried, ""},
		"conflict":           {409, ``, "server", retried, ""},
		"body too large":     {413, `<title>413 Request Entity Too Large</title>`, "bad_request", final, ""},
		"not implemented":    {501, ``, "server", final, ""},
		"forbidden":          {403, errorBody("", "", "not in your region"), "auth", final, ""},

		"OpenAI quota as type":  {429, errorBody("", "insufficient_quota", "pay"), "quota", final, ""},
		"OpenAI throttle":       {429, errorBody("rate_limit_exceeded", "tokens", "Limit 30000, Used 29000, Requested 2000"), "rate_limit", retried, ""},
		"DashScope arrears":     {400, errorBody("Arrearage", "Arrearage", "Access denied"), "quota", final, ""},
		"DashScope free quota":  {429, errorBody("insufficient_quota", "", "Free allocated quota exceeded."), "quota", final, ""},
		"DashScope free tier":   {403, errorBody("AllocationQuota.FreeTierOnly", "", "exhausted"), "quota", final, ""},
		"Gemini key":            {400, `[{"error":{"code":400,"message":"no","details":[{"reason":"API_KEY_INVALID"}]}}]`, "auth", final, ""},
		"Moonshot balance":      {429, errorBody("", "exceeded_current_quota_error", "suspended"), "quota", final, ""},
		"Moonshot overloaded":   {429, errorBody("", "engine_overloaded_error", "The engine is overloaded"), "rate_limit", retried, ""},
		"MiniMax key":           {200, baseResp(1004, "login fail"), "auth", final, ""},
		"MiniMax balance, 500":  {500, errorBody("", "insufficient_balance_error", "insufficient balance (1008)"), "quota", final, ""},
		"MiniMax context":       {200, baseResp(2013, "invalid params, context window exceeds limit"), "context_length", final, ""},
		"MiniMax parameter":     {200, baseResp(2013, "invalid params"), "bad_request", final, ""},
		"OpenRouter credit":     {402, errorBody(402, "", "add credits"), "quota", final, ""},
		"OpenRouter moderation": {403, `{"error":{"code":403,"message":"no","metadata":{"reasons":["violence"]}}}`, "content_filter", final, ""},
		"one-api balance":       {403, errorBody("insufficient_user_quota", "one_api_error", "user quota is not enough"), "quota", final, ""},
		"Anthropic spend":       {429, errorBody("enforced_spend_limit_reached", "rate_limit_error", "limit"), "quota", final, ""},
		"Anthropic overloaded":  {529, errorBody("", "overloaded_error", "Overloaded"), "server", retried, ""},
		"Groq oversized":        {413, errorBody("rate_limit_exceeded", "tokens", "Request too large for m: Limit 6000, Requested 9000"), "rate_limit", final, ""},
		"Groq names billing":    {429, errorBody("rate_limit_exceeded", "tokens", "Rate limit reached. Upgrade at settings/billing"), "rate_limit", retried, ""},
		"DashScope filter":      {400, errorBody("", "", "<400> InternalError.Algo.DataInspectionFailed: no"), "content_filter", final, ""},
		"llama.cpp context":     {400, errorBody(400, "exceed_context_size_error", "no"), "context_length", final, ""},
		"llama.cpp empty input": {500, errorBody(500, "server_error", "Input content cannot be empty"), "bad_request", final, ""},
		"llama.cpp image":       {500, errorBody(500, "server_error", "image input is not supported"), "bad_request", final, ""},
		"echoed prompt":         {400, `{"detail":[{"msg":"bad role","input":"what is the maximum context length?"}]}`, "bad_request", final, "bad role"},
	}
	for _, group := range []struct {
		row
		codes string
	}{
		{row{status: 429, kind: "quota", requests: final}, `credit_balance_exhausted project_spend_limit_exceeded
			organization_spend_limit_exceeded organization_usage_limit_exceeded 1113 1304 1308 1309 1310`},
		{row{status: 429, kind: "rate_limit", requests: retried}, "1302 1303 1305 1312"},
		{row{status: 400, kind: "context_length", requests: final}, "context_length_exceeded 1261"},
		{row{status: 400, kind: "content_filter", requests: final}, "content_filter DataInspectionFailed data_inspection_failed 1301"},
	} {
		for code := range strings.FieldsSeq(group.codes) {
			group.body, group.contains = errorBody(code, "", "refused"), code
			rows["code "+code] = group.row
		}
	}
	for code, kind := range map[int]string{1000: "server", 1001: "server", 1024: "server", 1033: "server", 1002: "rate_limit"} {
		rows[fmt.Sprint("MiniMax ", code)] = row{200, baseResp(code, "failed"), kind, retried, "failed"}
	}
	for _, code := range []int{1026, 1027} {
		rows[fmt.Sprint("MiniMax ", code)] = row{200, baseResp(code, "sensitive"), "content_filter", final, ""}
	}
	for _, message := range []string{
		"This model's maximum context length is 65536 tokens", "Range of input length should be [1, 30720]",
		"Your request exceeded model token limit: 8192", "prompt is too long: 210000 tokens",
		"The input token count (9) exceeds the maximum", "Please reduce the length of the messages or completion",
	} {
		rows[message] = row{400, errorBody("", "invalid_request_error", message), "context_length", final, message}
	}

	for name, r := range rows {
		for _, call := range []string{"chat", "stream"} {
			t.Run(name+"/"+call, wireCase{
				Call: call, Responses: []wireReply{{Status: r.status, Body: r.body}},
				Want: wireWant{Error: r.kind, Requests: r.requests, ErrorContains: r.contains},
			}.run)
		}
		if r.status == http.StatusOK && r.kind != "protocol" && r.body != "" && !strings.Contains(r.body, `"choices":[`) {
			t.Run(name+"/event", wireCase{
				Call: "stream", Responses: []wireReply{{Headers: eventStream, Body: events(r.body, "[DONE]")}},
				Want: wireWant{Error: r.kind, Requests: r.requests},
			}.run)
		}
	}
}

func TestProviderWaits(t *testing.T) {
	type h = map[string]string
	epoch := time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC) // when virtual time begins
	said := func(message string) wireReply { return wireReply{Status: 429, Body: errorBody("", "", message)} }
	for name, tc := range map[string]struct {
		reply wireReply
		want  time.Duration
	}{
		"seconds":          {wireReply{Status: 429, Headers: h{"Retry-After": "7"}}, 7 * time.Second},
		"decimal":          {wireReply{Status: 503, Headers: h{"Retry-After": "1.5"}}, 1500 * time.Millisecond},
		"milliseconds win": {wireReply{Status: 429, Headers: h{"Retry-After": "2", "Retry-After-Ms": "1200"}}, 1200 * time.Millisecond},
		"date":             {wireReply{Status: 429, Headers: h{"Retry-After": epoch.Add(9 * time.Second).Format(http.TimeFormat)}}, 9 * time.Second},
		"date, skewed":     {wireReply{Status: 429, Headers: h{"Retry-After": "Mon, 01 Jan 2024 00:00:05 GMT", "Date": "Mon, 01 Jan 2024 00:00:00 GMT"}}, 5 * time.Second},
		"date, past":       {wireReply{Status: 429, Headers: h{"Retry-After": "Fri, 01 Jan 1999 00:00:00 GMT"}}, 0},
		"nonsense":         {wireReply{Status: 429, Headers: h{"Retry-After": "NaN", "Retry-After-Ms": "-5"}}, 0},
		"overflowing":      {wireReply{Status: 429, Headers: h{"Retry-After": "1e300"}}, 365 * 24 * time.Hour},
		"thirty years":     {wireReply{Status: 429, Headers: h{"Retry-After": "940000000"}}, 365 * 24 * time.Hour},
		"OpenRouter 402":   {wireReply{Status: 402, Headers: h{"Retry-After": "3"}}, 3 * time.Second},
		"OpenRouter reset": {wireReply{Body: fmt.Sprintf(`{"error":{"code":429,"metadata":{"headers":{"X-RateLimit-Reset":"%d"}}}}`, epoch.UnixMilli()+4000)}, 4 * time.Second},
		"Gemini":           {wireReply{Status: 429, Body: `[{"error":{"details":[{"retryDelay":"38s"}]}}]`}, 38 * time.Second},
		"Azure unknown":    {wireReply{Status: 429, Headers: h{"X-Ratelimit-Remaining-Tokens": "-1", "X-Ratelimit-Reset-Tokens": "0"}}, 0},
		"Retry-After beats a full refill": {wireReply{Status: 429, Headers: h{
			"Retry-After": "2", "X-Ratelimit-Remaining-Tokens": "0", "X-Ratelimit-Reset-Tokens": "6m0s",
		}}, 2 * time.Second},
		"Groq's daily requests are not spent": {wireReply{Status: 429, Headers: h{
			"X-Ratelimit-Remaining-Requests": "14370", "X-Ratelimit-Reset-Requests": "2m59.56s",
			"X-Ratelimit-Remaining-Tokens": "0", "X-Ratelimit-Reset-Tokens": "7.66s",
		}}, 7660 * time.Millisecond},
		"a reset does not explain a 500": {wireReply{Status: 500, Headers: h{"X-Ratelimit-Remaining-Tokens": "0", "X-Ratelimit-Reset-Tokens": "9s"}}, 0},
		"message, compound":              {said("Please try again in 1m2.5s. Visit"), 62500 * time.Millisecond},
		"message, milliseconds":          {said("Please try again in 250ms."), 250 * time.Millisecond},
		"message, seconds":               {said("Retry after 12 seconds."), 12 * time.Second},
		"message, minutes":               {said("Try again in 1 minute"), time.Minute},
		"message, Chinese":               {said("请求过多，请 5 秒后重试"), 5 * time.Second},
		"message, no time":               {said("try again in 3 steps"), 0},
	} {
		virtual(t, name, func(t *testing.T) {
			_, err := playing(tc.reply).client(t, noRetry).Chat(t.Context(), ask("hi"))
			if e := wantKind(t, err); e.RetryAfter != tc.want || !e.Retryable() {
				t.Fatalf("RetryAfter %v, want %v; retryable %v", e.RetryAfter, tc.want, e.Retryable())
			}
		})
		if tc.want < 2*time.Minute {
			t.Run(name+"/obeyed", wireCase{
				Call: "chat", Responses: []wireReply{tc.reply, {Body: wireAnswer}},
				Want: wireWant{Text: "Hello", Requests: 2, MinWait: int(tc.want.Milliseconds())},
			}.run)
		}
	}
}

func TestShouldRetryOverridesTheStatus(t *testing.T) {
	wireCase{
		Call: "chat", Responses: []wireReply{{Status: 400, Headers: map[string]string{"X-Should-Retry": "true"}}, {Body: wireAnswer}},
		Want: wireWant{Text: "Hello", Requests: 2},
	}.run(t)
}

func TestAPIErrorKeepsWhatTheProviderSaid(t *testing.T) {
	body := errorBody(1214, "bad_field", strings.Repeat("长", 5000))
	p := playing(wireReply{Status: 400, Body: body, Headers: map[string]string{"X-Request-Id": "req_7"}})
	_, err := p.client(t).Chat(t.Context(), ask("hi"))
	e := wantKind(t, err, seawall.ErrBadRequest)
	api, _ := errors.AsType[*seawall.APIError](err)
	if api.StatusCode != http.StatusBadRequest || api.Code != "1214" || api.Type != "bad_field" || string(api.Body) != body || api.Header.Get("X-Request-Id") != "req_7" {
		t.Errorf("%.200s", fmt.Sprintf("%#v", api))
	}
	if len(err.Error()) > 2100 || !utf8.ValidString(err.Error()) || e.RequestID != "req_7" || e.Source != "provider.test/m" || e.Retryable() {
		t.Errorf("%d bytes of text, meta %+v", len(err.Error()), e.Meta)
	}
}

func TestClassifierReviewsTheVerdict(t *testing.T) {
	review := seawall.WithClassifier(func(api *seawall.APIError, v seawall.Verdict) seawall.Verdict {
		switch api.Code {
		case "warming":
			return seawall.Verdict{Kind: seawall.ErrServer, Retry: true, RetryAfter: 5 * time.Second}
		case "spent":
			return seawall.Verdict{Kind: seawall.ErrQuotaExhausted}
		case "once":
			return seawall.Verdict{}
		}
		return v
	})
	for code, tc := range map[string]struct {
		status, attempts int
		kind             error
		wait             time.Duration
	}{
		"warming": {400, 3, seawall.ErrServer, 10 * time.Second},
		"spent":   {500, 1, seawall.ErrQuotaExhausted, 0},
		"once":    {500, 1, seawall.ErrServer, 0},
		"other":   {429, 3, seawall.ErrRateLimited, 0},
	} {
		virtual(t, code, func(t *testing.T) {
			start := time.Now()
			_, err := playing(wireReply{Status: tc.status, Body: errorBody(code, "", "no")}).client(t, review).Chat(t.Context(), ask("hi"))
			if e := wantKind(t, err, tc.kind); e.Attempts != tc.attempts || time.Since(start) < tc.wait {
				t.Errorf("%v after %v", err, time.Since(start))
			}
		})
	}
}

func TestErrorKindAndRetryable(t *testing.T) {
	for _, tc := range []struct {
		err       error
		label     string
		retryable bool
	}{
		{seawall.ErrAuth, "auth", false},
		{seawall.ErrQuotaExhausted, "quota_exhausted", false},
		{seawall.ErrRateLimited, "rate_limited", true},
		{seawall.ErrContextLength, "context_length", false},
		{seawall.ErrContentFilter, "content_filter", false},
		{seawall.ErrBadRequest, "bad_request", false},
		{seawall.ErrServer, "server", true},
		{seawall.ErrConnection, "connection", true},
		{seawall.ErrInterrupted, "interrupted", true},
		{seawall.ErrProtocol, "protocol", false},
		{seawall.ErrCircuitOpen, "circuit_open", true},
		{seawall.ErrOverloaded, "overloaded", true},
		{seawall.ErrClosed, "closed", false},
		{seawall.ErrTimeout, "timeout", true},
		{seawall.ErrConnectTimeout, "connect_timeout", true},
		{seawall.ErrReadTimeout, "read_timeout", true},
		{context.Canceled, "canceled", false},
		{context.DeadlineExceeded, "timeout", true},
		{errors.New("mine"), "other", false},
	} {
		e := &seawall.Error{Err: tc.err}
		if got := seawall.ErrorKind(fmt.Errorf("wrapped: %w", e)); got != tc.label || e.Retryable() != tc.retryable {
			t.Errorf("%v: %q, retryable %v", tc.err, got, e.Retryable())
		}
	}
	if got := seawall.ErrorKind(nil); got != "" {
		t.Errorf("nil: %q", got)
	}
}
