package httpchat

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/chatter"
	"github.com/seawall-go/seawall/internal/dialect"
	"github.com/seawall-go/seawall/internal/ledger"
	"github.com/seawall-go/seawall/internal/step"
)

// A problem is an error as the caller sees it, in OpenAI's form. Its texts are the
// handler's or the program's own: a provider's may quote a key or an address.
type problem struct {
	Message string `json:"message"`
	Type    string `json:"type"`
	Param   string `json:"param,omitempty"`
	Code    string `json:"code,omitempty"`

	status     int
	retryAfter time.Duration
	noRetry    bool // the caller's SDK must not send the request again
}

func newProblem(status int, code, message string) *problem {
	p := &problem{status: status, Code: code, Message: message, Type: "invalid_request_error"}
	switch {
	case status == http.StatusTooManyRequests:
		p.Type = "rate_limit_error"
	case status >= http.StatusInternalServerError:
		p.Type = "server_error"
	}
	return p
}

func invalid(status int, message string) *problem { return newProblem(status, "", message) }

func malformed(param, fault string) *problem {
	p := invalid(http.StatusBadRequest, fmt.Sprintf("%q %s.", param, fault))
	p.Param = param
	return p
}

// refusedBy returns the problem for an error of Prepare.
func refusedBy(err error) *problem {
	e, _ := errors.AsType[*Error](err)
	if e == nil {
		e = &Error{}
	}
	status := e.Status
	if status < 400 || status > 599 {
		status = http.StatusForbidden
	}
	return newProblem(status, "", cmp.Or(e.Message, http.StatusText(status)))
}

// problemOf returns the problem for an error of the Chatter.
func problemOf(err error, callerChoseModel bool) *problem {
	e := chatter.Typed(err)
	p := describe(err, callerChoseModel)
	p.retryAfter = e.RetryAfter
	if p.retryAfter == 0 && (p.status == http.StatusTooManyRequests || p.status == http.StatusServiceUnavailable) {
		p.retryAfter = time.Second
	}
	// SDKs retry every 429 and 5xx. That would run a tool again, or repeat what cannot pass.
	hopeless := p.status == http.StatusBadGateway && !e.Retryable()
	spent := errors.Is(err, seawall.ErrSpendLimit) && !ledgerIsAway(err)
	p.noRetry = step.IsFinal(err) || spent || hopeless
	return p
}

func describe(err error, callerChoseModel bool) *problem {
	if _, ok := errors.AsType[*Error](err); ok {
		return refusedBy(err)
	}
	// Of a chain's failures, these ended it, whatever came before.
	switch {
	case ledgerIsAway(err):
		return unavailable()
	case errors.Is(err, seawall.ErrSpendLimit):
		p := newProblem(http.StatusTooManyRequests, "insufficient_quota", "You have reached your spending limit for this period.")
		p.Type = "insufficient_quota"
		return p
	case errors.Is(err, seawall.ErrContentFilter):
		return newProblem(http.StatusBadRequest, "content_filter", "A content filter refused the request.")
	}

	switch seawall.ErrorKind(err) {
	case "bad_request":
		return describeBadRequest(err, callerChoseModel)
	case "context_length":
		return newProblem(http.StatusBadRequest, "context_length_exceeded", "The messages are too long for the model. Send fewer or shorter ones.")
	case "rate_limited":
		return newProblem(http.StatusTooManyRequests, "rate_limit_exceeded", "Too many requests. Try again later.")
	case "overloaded", "circuit_open", "closed", "canceled":
		return unavailable()
	case "timeout", "connect_timeout", "read_timeout":
		return newProblem(http.StatusGatewayTimeout, "timeout", "The model did not answer in time.")
	case "other":
		return newProblem(http.StatusInternalServerError, "internal_error", "The service could not answer.")
	default: // also the service's own key or account, which the caller cannot mend
		return providerFailed()
	}
}

func describeBadRequest(err error, callerChoseModel bool) *problem {
	api, ok := errors.AsType[*seawall.APIError](err)
	switch {
	case !ok || !dialect.ModelUnavailable(api.StatusCode, api.Code, api.Message):
		return newProblem(http.StatusBadRequest, "bad_request", "The model refused the request. Check its messages and parameters.")
	case callerChoseModel:
		return newProblem(http.StatusNotFound, "model_not_found", "The model is not available.")
	default:
		return providerFailed()
	}
}

// ledgerIsAway reports whether a spend cap refused the call only because its
// accounts cannot be reached. The tenant may have plenty left.
func ledgerIsAway(err error) bool {
	refusal, ok := errors.AsType[*ledger.CapError](err)
	return ok && refusal.Outage != nil
}

func unavailable() *problem {
	return newProblem(http.StatusServiceUnavailable, "unavailable", "The service cannot answer now. Try again later.")
}

func providerFailed() *problem {
	return newProblem(http.StatusBadGateway, "upstream_error", "The model's provider failed.")
}
