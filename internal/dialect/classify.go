package dialect

import (
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Kind is the class of a provider's error.
type Kind int

// The kinds, which the root package maps to its errors.
const (
	Server Kind = iota
	Auth
	QuotaExhausted
	RateLimited
	ContextLength
	ContentFilter
	BadRequest
)

// miniMax is the Type given to errors in base_resp, whose numeric codes overlap
// with Zhipu's.
const miniMax = "base_resp"

// A rule matches when all the conditions that it has do.
type rule struct {
	status []int
	typ    string
	codes  []string       // the code or the type, in lower case
	text   *regexp.Regexp // over Failure.evidence
	waits  bool           // the reply has a Retry-After header
	kind   Kind
	retry  bool
}

var (
	re = regexp.MustCompile
	of = strings.Fields
)

// rules are tried in order. What a provider says comes before the status,
// because statuses lie: an empty account is a 429, a long prompt a 500.
var rules = []rule{
	{typ: miniMax, codes: of("1002 1039 1041 2045"), kind: RateLimited, retry: true},
	{typ: miniMax, codes: of("1004 2049"), kind: Auth},
	{typ: miniMax, codes: of("1008 2056"), kind: QuotaExhausted},
	{typ: miniMax, codes: of("1026 1027"), kind: ContentFilter},

	// Larger than a whole window of the quota, so no wait helps (OpenAI, Groq).
	{status: []int{413, 429}, text: re(`request too large.*limit`), kind: RateLimited},
	{codes: of("rate_limit_exceeded"), text: re(`request too large`), kind: RateLimited},

	// DashScope and Gemini use the same words for a throttle and a spent quota.
	{text: re(`free (allocated )?(quota|tier).{0,40}(exceeded|exhausted|expired)`), codes: dashScopeQuota, kind: QuotaExhausted},
	{text: re(`allocated quota exceeded|#token-limit`), kind: RateLimited, retry: true},
	{text: re(`quotaid:\S*perday`), kind: QuotaExhausted},
	{text: re(`quotaid:\S*perminute`), kind: RateLimited, retry: true},

	// OpenRouter's budget for requests in flight.
	{status: []int{402}, waits: true, kind: RateLimited, retry: true},
	{status: []int{402}, kind: QuotaExhausted},
	{codes: of(`insufficient_quota credit_balance_exhausted organization_usage_limit_exceeded
		*_spend_limit_exceeded billing_hard_limit_reached billing_not_active arrearage
		allocationquota.freetieronly exceeded_current_quota_error insufficient_user_quota
		enforced_spend_limit_reached 1113 1304 1308 1309 1310`), kind: QuotaExhausted},
	{text: re(`credit balance is too low|insufficient balance|余额不足|enforced_spend_limit_reached`), kind: QuotaExhausted},

	{codes: of("context_length_exceeded exceed_context_size_error 1261"), kind: ContextLength},
	{text: re(`maximum context length|range of input length|exceeded model token limit|` +
		`context window exceeds limit|exceeds the context window|prompt is too long|input token count.*exceeds|` +
		`reduce the length of the messages|exceeds the available context size|` +
		`too large to process|larger than the max context size`), kind: ContextLength},

	{codes: of("content_filter content_policy_violation datainspectionfailed data_inspection_failed 1301"), kind: ContentFilter},
	{text: re(`datainspectionfailed`), kind: ContentFilter},
	{status: []int{403}, text: re(`flagged|moderation`), kind: ContentFilter},

	{codes: of("invalid_api_key authentication_error"), kind: Auth},
	{status: []int{400}, text: re(`api_key_invalid|api key not valid`), kind: Auth}, // Gemini
	{codes: of("1302 1303 1305 1312 rate_limit_exceeded rate_limit_error"), kind: RateLimited, retry: true},
	// llama.cpp sends these as a 500.
	{text: re(`input content cannot be empty|(image|audio) input is not supported|failed to parse (tools|messages|tool call arguments)`), kind: BadRequest},
	{typ: miniMax, codes: of("2013"), kind: BadRequest},

	{status: []int{401, 403, 407}, kind: Auth},
	{status: []int{429}, kind: RateLimited, retry: true},
	{status: []int{408, 409}, kind: Server, retry: true},
	{status: []int{501, 505}, kind: Server},

	// Inside a success, and with no status of their own.
	{status: []int{200}, text: re(`rate.?limit|too many requests`), kind: RateLimited, retry: true},
	{status: []int{200}, codes: of("permission_error"), kind: Auth},
	{status: []int{200}, codes: of(`invalid_request_error badrequesterror invalid_prompt invalid_parameter_error
		model_not_found not_found_error`), kind: BadRequest},
}

var dashScopeQuota = of("insufficient_quota throttling.allocationquota")

// Classify says what kind of error f is and whether the same request may
// succeed later. status and h are those of the HTTP reply that carried it.
func Classify(f *Failure, status int, h http.Header) (kind Kind, retry bool) {
	if status < 300 {
		// An error inside a success often gives the real status as its code.
		status = http.StatusOK
		for _, field := range []any{f.fields["status"], f.fields["status_code"], f.fields["http_code"], f.Code} {
			if n, err := strconv.Atoi(scalar(field)); err == nil && n >= 400 && n < 600 {
				status = n
			}
		}
	}
	kind, retry = Server, true
	if status >= 400 && status < 500 {
		kind, retry = BadRequest, false
	}
	evidence := f.evidence()
	for _, r := range rules {
		if r.matches(f, status, h, evidence) {
			kind, retry = r.kind, r.retry
			break
		}
	}
	if told, err := strconv.ParseBool(h.Get("X-Should-Retry")); err == nil {
		retry = told
	}
	return kind, retry
}

func (r rule) matches(f *Failure, status int, h http.Header, evidence string) bool {
	return (r.status == nil || slices.Contains(r.status, status)) &&
		(r.typ == "" || r.typ == f.Type) &&
		(r.codes == nil || r.hasCode(f.Code) || r.hasCode(f.Type)) &&
		(r.text == nil || r.text.MatchString(evidence)) &&
		(!r.waits || h.Get("Retry-After") != "")
}

func (r rule) hasCode(code string) bool {
	code = strings.ToLower(code)
	return slices.ContainsFunc(r.codes, func(want string) bool {
		suffix, wild := strings.CutPrefix(want, "*")
		return code == want || wild && strings.HasSuffix(code, suffix)
	})
}

// failedFinishes are the finish reasons that stand for a failure of the server.
var failedFinishes = of("error abort insufficient_system_resource network_error")

var batchTooLarge = re(`(?i)batch size|in one batch|too many inputs|array too long`)

// RejectsBatchSize reports whether an error of kind BadRequest is about the
// number of inputs to embed.
func RejectsBatchSize(message string) bool { return batchTooLarge.MatchString(head(message)) }

// RejectsStreamOptions reports whether an error of kind BadRequest is about
// stream_options, which some providers do not know.
func RejectsStreamOptions(message string) bool {
	return strings.Contains(message, "stream_options") || strings.Contains(message, "include_usage")
}
