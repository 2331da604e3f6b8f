package dialect

import (
	"regexp"
	"strings"
)

// Providers word one meaning in many ways, and change the words without notice.
// So a meaning is matched by its parts: a subject, such as "credits", near a
// state, such as "used up". All patterns are for lower-case text.

// gap is what may stand between two parts: a few words of the same sentence.
const gap = `(?:[^.!?\n]|\.\S){0,60}?`

// then matches first, and second later in the sentence.
func then(first, second string) string {
	return `(?:` + first + `)` + gap + `(?:` + second + `)`
}

// near matches a and b in one sentence, in either order.
func near(a, b string) string { return then(a, b) + "|" + then(b, a) }

func anyOf(patterns ...string) *regexp.Regexp { return re(strings.Join(patterns, "|")) }

// Throttles. They often mention money or tokens as well, so the rules for those
// give way to these.
var (
	shortWindow = anyOf(
		`per[ _-]?(?:sec|min)|/ ?(?:sec|min)|\b(?:[io]?tpm|rpm|rps|qps|qpm)\b|concurren(?:t|cy) (?:request|limit)`,
		`(?:try again|retry|resets?) (?:in|after) ~?[\d.]+ ?(?:ms|s|secs?|seconds?)\b`,
		`每分钟|每秒|并发`,
	)
	throttle = anyOf(
		shortWindow.String(),
		`rate[ -]limit(?:s|ed)?\b|too many requests|throttl|try again in (?:a |\d+ ?m)`,
		`频率|频繁|限流`,
	)
	passing         = anyOf(throttle.String(), `temporar|try again|please wait`)
	throttleOrBatch = anyOf(throttle.String(), `please wait|batch`)

	// throttled is narrow enough to overrule a status that says something else.
	throttled = anyOf(
		`too many (?:concurrent )?requests|too many tokens, please wait`,
		`rate[ -]limit (?:is |was |has been )?(?:exceeded|reached)|(?:exceeded|reached|hit) (?:the |your |a )?rate[ -]limit`,
		near(`per[ -](?:second|minute)|\b(?:tpm|rpm|qps|qpm)\b|concurrency (?:limit|quota)`, `exceeded|reached`),
		`(?:being|been|are) (?:rate[ -]limited|throttled)|过于频繁|(?:频率|并发数?)(?:过高|超)|触发限流`,
	)
)

// A spent account.
const (
	money  = `\bcredits?\b|\bbalance\b|\bfunds\b`
	usedUp = `exceed|reach(?:ed|ing)|\bhit\b|crossed|exhausted|depleted|used (?:up|all)|\bout of\b|was met`
	// longWindow is a period that no call waits out.
	longWindow = `\b(?:daily|weekly|monthly|\d+[ -]hour)\b|(?:\bper[ _-]|_per_|/ ?)(?:day|week|month)\b`
)

var (
	noMoney = anyOf(
		near(money, `insufficient|not enough|too low|exhausted|depleted|used (?:up|all)|\bout of\b|negative|expired`),
		`(?:\bno|(?:not|n't) have (?:any|enough)|requires more) (?:\w+ )?(?:credits|funds|balance)`,
		near(`\b(?:payment|balance|invoice|bill|account)s?\b`, `overdue|unpaid|past due`),
		`payment (?:is )?required|in arrears|in good standing`,
		`billing (?:account )?(?:is |has been )?(?:not active|not enabled|disabled)|enable billing|billing to be enabled`,
		`account is not active.*billing|requires a (?:valid )?(?:credit card|payment method)|extra usage is required`,
		`\b(?:subscription|trial|plan)(?: \w+)? (?:has |is )?(?:expired|ended)|no active subscription`,
		`余额不足|余额已用|欠费|额度(?:不足|已?用[尽完]|已?耗尽)|(?:套餐|订阅|试用).{0,4}(?:到期|过期)`,
	)
	allowanceSpent = anyOf(
		near(`(?:spend|spending|usage|billing|credit|key|hard)(?: \w+)? (?:limit|cap|threshold)`, usedUp),
		near(longWindow, usedUp),
		`budget (?:has been |is |was |limit )?exceeded|exceeded ?budget|over budget|tokens per day|out of extra usage|spend_limit_reached`,
		`使用上限|(?:今日|每[日周月]).{0,8}(?:限额|上限)`,
	)
	// longLimit is an allowance too, although providers call it a rate limit.
	longLimit = anyOf(near(longWindow, usedUp+`|limited to`))
	// quotaSpent is too vague for a 429, where "quota" is as often a minute's.
	quotaSpent = anyOf(near(`\bquota\b`, usedUp+`|insufficient|not enough`))
)

// An input that is too long. Parameters such as max_tokens and context_window
// keep their underscores, so an error about their values does not match.
const (
	tooMuch   = `exceed|longer than|greater than|larger than|more than|too (?:long|large|big)|overflow`
	inputSize = `\b(?:input|prompt|message|messages|text|total|request|sequence)(?:[ _]tokens?| length)\b|\btoken count\b|total message size`
)

var (
	contextOverflow = anyOf(
		near(`context[ -](?:length|window|size|limit)|(?:model|sequence) (?:max )?length|max_(?:model|seq)_len|\bn_ctx\b`,
			tooMuch+`|>|\bonly \d|reached|\bfull\b|not enough`),
		`maximum (?:context|prompt|input) (?:length|size)|max context size|configured context size`,
		`context_(?:length|window)_exceeded|contextwindowexceeded|context overflow|only \d+k context`,
		`(?:exceeds?|not fit (?:in|into|within)) (?:the |its |this )?(?:model's |available |maximum |max )*context\b`,
		`\b(?:prompt|conversation|context) (?:is |was )?too (?:large|big)`,
		`\b(?:prompt|input|conversation|messages?|context)(?: \([^)]*\))? (?:is |was |are )?too long`,
		`too large to process|range of input length|exceeded model token limit|input token count.*exceeds`,
		`reduce the length of (?:the |your )?(?:messages|input|prompt)|reduce the input token count`,
		`(?:上下文|输入|提示词|prompt ?).{0,12}(?:超长|过长|长度超)|tokens? ?(?:数量?|总数)超|超[过出].{0,12}(?:上下文|最大长度)`,
	)
	// tooManyTokens is how throttles are worded too, so it is not for a 429.
	tooManyTokens = anyOf(
		then(inputSize, tooMuch+`|must be (?:less than|<)`),
		then(`\b(?:input|prompt|messages?|text|request)\b`, then(tooMuch, `\btokens?\b`)),
		`too many (?:input |prompt )?tokens|token limit (?:is |was )?exceeded|tokens, which exceeds|prompt exceeds|max tokens of \d+ exceeded`,
		"`?inputs?`? must have less than \\d+ tokens|`inputs` tokens \\+|content'?: string too long",
		`max_tokens must be at least 1, got -\d`, // vLLM, of the room that the prompt has left
	)
)

// A key or an account that is not accepted.
var (
	badKey = anyOf(
		near(`\bapi[ -]?(?:key|token)\b|\bauth[ _]key\b|\b(?:access|bearer|auth|security) token\b|\bcredentials\b`,
			`invalid|incorrect|wrong|\bvalid\b|expired|revoked|disabled|blocked|leaked|missing|deleted|malformed|is required|`+
				`(?:not|n't) (?:found|provided|exist|recogni[sz]ed)`),
		`no api[ -]?key|api_key_invalid|authentication (?:failed|fails|error|required)|invalid authentication|^unauthorized\b`,
		`(?:令牌|密钥|api ?key).{0,6}(?:无效|过期|错误)|无效的(?:令牌|密钥| ?api ?key)`,
	)
	// otherCredentials are those that a request carries for a tool or a file.
	otherCredentials = re(`\bmcp\b|\btools?\b|\bschema\b|download|data ?source`)

	accountBarred = anyOf(
		`\b(?:account|organization|workspace|project|team)(?: \S+)? (?:has been|is|was) `+
			`(?:disabled|suspended|deactivated|restricted|blocked|locked|banned|not authorized)`,
		`(?:user location|country, region, or territory) (?:is )?not supported|unsupported countr`,
		`账[户号]已?被?(?:锁定|封禁|禁用|冻结)`,
	)
)

var moderated = anyOf(
	near(`(?:content|usage|safety)(?: \w+)? (?:polic|guideline|filter|system|moderation)|\bmoderation\b|\bguardrails?\b`,
		`violat|flagged|blocked|rejected|triggered|filtered`),
	`\b(?:content|prompt|input|request|message) (?:was|is|has been) flagged|blocked (?:due to|for) safety`,
	`content exists risk|considered high risk|(?:inappropriate|sensitive|unsafe|prohibited)[ _](?:content|information)`,
	`敏感(?:内容|信息|词)|内容.{0,6}(?:违规|不合规|审核)`,
)

// brokeDown is a server's own failure, in words that no fault of a request gets.
var brokeDown = anyOf(
	`model (?:was |has |has been )?(?:unloaded|reloaded|crashed)|degraded function`,
	`^(?:an? )?internal (?:server )?error|encountered a server error|^网络错误`,
	`^(?:the |our )?(?:servers?|service|model|engine) (?:is|are) (?:currently |temporarily )?(?:overloaded|busy)`,
)

var firewallPage = re(`(?i)cloudflare|cdn-cgi|just a moment|attention required|captcha|security checkpoint|` +
	`enable javascript|request (?:is |was )?blocked|been blocked|incapsula|edgesuite|^error code: 10\d\d`)
