package dialect

import (
	"net/http"
	"strings"
)

var (
	noModelCode = re(`model.?(not.?(found|exist|loaded|available|supported|open)|decommissioned|deprecated|retired|unavailable)|` +
		`(invalid|unknown|unsupported|unavailable).?model|deployment.?not.?found|^1211$`)

	// The model must be the subject: "this model does not support tools" and "the
	// parameter is deprecated for this model" are about the request.
	noModelText = re(`(?:^|[.:;,] |\b(?:the|this|that|requested|selected|specified|provided|your) )(?:model|deployment)\b` +
		`(?: (?:id|name|identifier|version))?:?(?: \S+)?(?: (?:that )?you \w+(?: to \w+)?| for this resource)?,? ` +
		`(?:(?:is|was|has|have|does|could|can|been|be|now|currently|either) )*` +
		`(?:(?:not|no longer|n't|doesn't|isn't|cannot)(?: be| currently| yet)? (?:found|exists?|available|loaded|deployed|served|supported(?:[.,;]|$))|` +
		`decommissioned|deprecated|retired|discontinued|removed|shut down|sunset|unloaded|unavailable|invalid|reached (?:the|its) end)|` +
		`(?:invalid|unknown|unsupported|no such|not a valid|failed to load|(?:not|cannot|can't|unable to) (?:find|load)(?: the)?) model\b|` +
		`no models? (?:is |are )?(?:currently )?loaded|no endpoints found for|non-serverless model|models/\S+ is (?:not found|no longer)|` +
		`模型.{0,40}(?:不存在|已下线|已停用|未加载|无可用渠道)`)
)

// ModelUnavailable reports whether an error says that the model is retired,
// unknown or not loaded at this provider. Such an error is no verdict on the
// request, although most providers send it as a bad request.
func ModelUnavailable(status int, code, message string) bool {
	return status == http.StatusNotFound || status == http.StatusGone ||
		noModelCode.MatchString(strings.ToLower(code)) ||
		noModelText.MatchString(strings.ToLower(head(message)))
}
