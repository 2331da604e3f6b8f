package seawalltest

import (
	"cmp"
	"net/http"
	"time"
)

// A vendor has its own way to report errors and quotas.
type vendor struct {
	errorBody    func(*call, problem) object
	overloaded   problem
	quotaHeaders QuotaHeaders // what VendorHeaders means
	keyStatus    int          // for a wrong key
}

// A problem is an error, before it is put in a vendor's words.
type problem struct {
	status  int
	code    string // OpenAI's
	message string
	wait    time.Duration
}

// The codes that every vendor has words for.
const (
	invalidKey    = "invalid_api_key"
	promptTooLong = "context_length_exceeded"
	rateLimited   = "rate_limit_exceeded"
)

// statusOverloaded is Anthropic's own.
const statusOverloaded = 529

var (
	openAI = &vendor{
		errorBody:  openAIError,
		overloaded: problem{status: http.StatusServiceUnavailable, code: "server_is_overloaded", message: "The server is overloaded."},
		keyStatus:  http.StatusUnauthorized,
	}
	anthropic = &vendor{
		errorBody:    anthropicError,
		overloaded:   problem{status: statusOverloaded, message: "Overloaded"},
		quotaHeaders: AnthropicHeaders,
		keyStatus:    http.StatusUnauthorized,
	}
	google = &vendor{
		errorBody:    googleError,
		overloaded:   problem{status: http.StatusServiceUnavailable, message: "The model is overloaded."},
		quotaHeaders: NoHeaders,
		keyStatus:    http.StatusBadRequest,
	}
)

func (v *vendor) reply(c *call, p problem) Reply {
	return Reply{Status: p.status, Body: encode(v.errorBody(c, p))}
}

// refusal is an error reply in the words of the call's vendor.
func (c *call) refusal(status int, code, message string) Reply {
	return c.vendor.reply(c, problem{status: status, code: code, message: message})
}

func openAIError(_ *call, p problem) object {
	kind := "invalid_request_error"
	if p.status == http.StatusTooManyRequests {
		kind = "rate_limit_error"
	} else if p.status >= http.StatusInternalServerError {
		kind = "server_error"
	}
	detail := object{"message": p.message, "type": kind, "param": nil, "code": nil}
	if p.code != "" {
		detail["code"] = p.code
	}
	return object{"error": detail}
}

var anthropicErrorTypes = map[int]string{
	http.StatusUnauthorized:          "authentication_error",
	http.StatusPaymentRequired:       "billing_error",
	http.StatusForbidden:             "permission_error",
	http.StatusNotFound:              "not_found_error",
	http.StatusRequestEntityTooLarge: "request_too_large",
	http.StatusTooManyRequests:       "rate_limit_error",
	http.StatusGatewayTimeout:        "timeout_error",
	statusOverloaded:                 "overloaded_error",
}

func anthropicError(c *call, p problem) object {
	kind := "invalid_request_error"
	if p.status >= http.StatusInternalServerError {
		kind = "api_error"
	}
	if p.code == promptTooLong {
		p.message = "prompt is too long"
	}
	detail := object{"type": cmp.Or(anthropicErrorTypes[p.status], kind), "message": p.message}
	return object{"type": "error", "error": detail, "request_id": c.ID}
}

var googleStatuses = map[int]string{
	http.StatusBadRequest:          "INVALID_ARGUMENT",
	http.StatusUnauthorized:        "UNAUTHENTICATED",
	http.StatusForbidden:           "PERMISSION_DENIED",
	http.StatusNotFound:            "NOT_FOUND",
	http.StatusTooManyRequests:     "RESOURCE_EXHAUSTED",
	http.StatusInternalServerError: "INTERNAL",
	http.StatusServiceUnavailable:  "UNAVAILABLE",
	http.StatusGatewayTimeout:      "DEADLINE_EXCEEDED",
}

func googleError(_ *call, p problem) object {
	const types = "type.googleapis.com/google.rpc."
	detail := object{"code": p.status, "message": p.message, "status": cmp.Or(googleStatuses[p.status], "UNKNOWN")}
	switch {
	case p.code == invalidKey:
		detail["message"] = "API key not valid. Please pass a valid API key."
		detail["details"] = []object{{"@type": types + "ErrorInfo", "reason": "API_KEY_INVALID", "domain": "googleapis.com"}}
	case p.code == promptTooLong:
		detail["message"] = "The input token count exceeds the maximum number of tokens allowed."
	case p.wait > 0:
		detail["details"] = []object{{"@type": types + "RetryInfo", "retryDelay": wholeSeconds(p.wait) + "s"}}
	}
	return object{"error": detail}
}
