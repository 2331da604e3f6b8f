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
	codes  []string       // any of Failure.codes; a * at either end stands for anything
	text   *regexp.Regexp // found in Failure.evidence
	unless *regexp.Regexp // not found there
	waits  bool           // the reply has a Retry-After header
	noWait bool           // it names no wait, there or anywhere else
	kind   Kind
	retry  bool
}

var re = regexp.MustCompile

// of returns the codes in a list, in their plain form.
func of(list string) []string { return strings.Fields(plainCode(list)) }

var separators = strings.NewReplacer("_", "", "-", "", ".", "")

// plainCode makes InvalidApiKey and invalid_api_key the same code.
func plainCode(code string) string { return separators.Replace(strings.ToLower(code)) }

// refusals are the statuses under which a provider turns a request down without
// saying by the status why. An error inside a success counts as 200.
var refusals = []int{200, 400, 403, 413, 422, 451}

// rules are tried in order. What a provider says comes before the status,
// because statuses lie: an empty account is a 429, a long prompt a 500. For each
// meaning, the codes come before the wordings, which are in wording.go.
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
	{text: re(`(hour|week|month) allocated quota exceeded`), kind: QuotaExhausted},
	{codes: of("insufficient_quota"), text: shortWindow, kind: RateLimited, retry: true},
	{text: re(`allocated quota exceeded|#token-limit`), kind: RateLimited, retry: true},
	{text: re(`quotaid\W+\S*perday`), kind: QuotaExhausted},
	{text: re(`quotaid\W+\S*perminute`), kind: RateLimited, retry: true},
	{text: re(`quota exceeded for metric: \S+ limit: 0\b`), kind: QuotaExhausted},

	// OpenRouter's budget for requests in flight.
	{status: []int{402}, waits: true, kind: RateLimited, retry: true},
	{status: []int{402}, text: throttled, unless: noMoney, kind: RateLimited, retry: true},
	{status: []int{402}, kind: QuotaExhausted},
	{codes: of(`insufficient_quota insufficient_user_quota exceeded_current_quota_error terminal_quota_exhausted
		*spend_limit_exceeded *spend_limit_reached *usage_limit_exceeded *usage_limit_reached *budget_exceeded
		credit_balance_exhausted insufficient_credits insufficient_funds insufficient_balance balance_depleted credit_limit
		billing_error billing_hard_limit_reached billing_not_active billing_disabled blocked_api_access
		arrearage account_overdue_error set_limit_exceeded allocation_quota.free_tier_only
		1113 1304 1308 1309 1310`), kind: QuotaExhausted},
	{text: noMoney, unless: shortWindow, kind: QuotaExhausted},
	{text: allowanceSpent, unless: throttle, kind: QuotaExhausted},
	{text: longLimit, unless: shortWindow, noWait: true, kind: QuotaExhausted},
	{status: []int{400, 401, 403}, text: quotaSpent, unless: throttle, kind: QuotaExhausted},

	{codes: of(`*context_length_exceeded *context_window_exceeded exceed_context_size_error too_many_prompt_tokens
		*max_prompt_tokens_exceeded context_exceeded prompt_too_long input_too_long tokens_too_long
		characters_too_long 1261`), kind: ContextLength},
	{status: []int{413}, codes: of("tokens_limit_reached"), kind: ContextLength},
	// llama.cpp's slots share one cache, which other requests may have filled.
	{status: []int{500}, text: re(`^context size has been exceeded`), kind: Server, retry: true},
	{text: contextOverflow, unless: throttle, kind: ContextLength},
	{status: refusals, text: tooManyTokens, unless: throttleOrBatch, kind: ContextLength},

	{codes: of(`invalid_api_key api_key_invalid api_key_expired expired_api_key authentication_error unauthenticated
		organization_restricted account_deactivated access_terminated pup_limited_disabled 1311`), kind: Auth},
	{status: refusals, text: badKey, unless: otherCredentials, kind: Auth},
	{status: refusals, text: accountBarred, kind: Auth},
	{status: []int{429}, text: accountBarred, unless: passing, kind: Auth},

	{codes: of(`content_filter *policy_violation bio_policy cyber_policy moderation_blocked
		data_inspection_failed *sensitive_content_detected sensitive_words_detected censorship_blocked 1301`), kind: ContentFilter},
	{text: re(`datainspectionfailed`), kind: ContentFilter},
	{status: []int{403}, text: re(`flagged|moderation`), kind: ContentFilter},
	{status: refusals, text: moderated, kind: ContentFilter},

	{codes: of(`1302 1303 1305 1312 *rate_limit_exceeded rate_limit_error slow_down too_many_requests
		too_many_requests_error request_limit_exceeded throttling*`), kind: RateLimited, retry: true},
	{status: refusals, text: throttled, kind: RateLimited, retry: true},

	// llama.cpp sends these as a 500, and others their own failures as a 400.
	{text: re(`input content cannot be empty|(image|audio) input is not supported|failed to parse (tools|messages|tool call arguments)`), kind: BadRequest},
	{status: refusals, text: brokeDown, kind: Server, retry: true},
	{typ: miniMax, codes: of("2013"), kind: BadRequest},

	{status: []int{401, 403, 407}, kind: Auth},
	{status: []int{429, 498}, kind: RateLimited, retry: true}, // 498: Groq's flex tier is full
	{status: []int{408, 409, 499}, kind: Server, retry: true},
	{status: []int{501, 505}, kind: Server},

	// Inside a success, and with no status of their own.
	{status: []int{200}, text: re(`rate.?limit`), kind: RateLimited, retry: true},
	{status: []int{200}, codes: of("resource_exhausted"), kind: RateLimited, retry: true},
	{status: []int{200}, codes: of("permission_error permission_denied"), kind: Auth},
	{status: []int{200}, codes: of(`invalid_request_error invalid_request badrequesterror invalid_argument invalid_prompt
		invalid_parameter_error validation_exception invalid_value request_too_large model_not_found not_found_error
		invalid_encrypted_content data_residency_mismatch missing_thought_signature too_many_tool_calls`), kind: BadRequest},
	{status: []int{200}, codes: badImageCodes, kind: BadRequest},
}

var dashScopeQuota = of("insufficient_quota throttling.allocationquota")

// badImageCodes are those of a Responses reply that failed on the request's image.
var badImageCodes = of(`invalid_image invalid_image_format invalid_image_mode invalid_image_url invalid_base64_image
	image_too_large image_too_small image_parse_error image_file_too_large image_file_not_found empty_image_file
	unsupported_image_media_type failed_to_download_image`)

// Classify says what kind of error f is and whether the same request may
// succeed later. status and h are those of the HTTP reply that carried it.
func Classify(f *Failure, status int, h http.Header) (kind Kind, retry bool) {
	kind, retry = classify(f, f.realStatus(status), h)
	told, err := strconv.ParseBool(h.Get("X-Should-Retry"))
	if err == nil {
		retry = told
	}
	return kind, retry
}

func classify(f *Failure, status int, h http.Header) (kind Kind, retry bool) {
	if Challenged(f, status, h) {
		return Server, true
	}
	codes := f.codes()
	evidence := f.evidence()
	for _, r := range rules {
		matches := (r.status == nil || slices.Contains(r.status, status)) &&
			(r.typ == "" || r.typ == f.Type) &&
			(r.codes == nil || slices.ContainsFunc(codes, r.hasCode)) &&
			(r.text == nil || r.text.MatchString(evidence)) &&
			(r.unless == nil || !r.unless.MatchString(evidence)) &&
			(!r.waits || h.Get("Retry-After") != "") &&
			(!r.noWait || Wait(f, h, false) == 0)
		if matches {
			return r.kind, r.retry
		}
	}
	if status >= 400 && status < 500 {
		return BadRequest, false
	}
	return Server, true
}

func (r rule) hasCode(code string) bool {
	return slices.ContainsFunc(r.codes, func(want string) bool {
		if suffix, wild := strings.CutPrefix(want, "*"); wild {
			return strings.HasSuffix(code, suffix)
		}
		if prefix, wild := strings.CutSuffix(want, "*"); wild {
			return strings.HasPrefix(code, prefix)
		}
		return code == want
	})
}

// Challenged reports whether f is the page with which a firewall in front of the
// API turns a client away. The provider never saw the request or its key.
func Challenged(f *Failure, status int, h http.Header) bool {
	if h.Get("Cf-Mitigated") != "" || h.Get("X-Vercel-Mitigated") != "" || h.Get("X-Amzn-Waf-Action") != "" {
		return true
	}
	return status == http.StatusForbidden && f.page && firewallPage.MatchString(head(string(f.Body)))
}

var batchTooLarge = re(`(?i)batch size|in one batch|too many inputs|array too long`)

// RejectsBatchSize reports whether an error of kind BadRequest is about the
// number of inputs to embed.
func RejectsBatchSize(message string) bool { return batchTooLarge.MatchString(head(message)) }
