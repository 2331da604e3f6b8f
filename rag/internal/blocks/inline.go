package blocks

import (
	"regexp"
	"strings"
)

// Each pattern starts with a code span, so that what is inside one stays.
const codeSpan = "``[^`].*?``|`[^`]+`"

var (
	markup = regexp.MustCompile(codeSpan +
		`|!\[([^\[\]]*)\](?:\((?:[^()]|\([^()]*\))*\)|\[[^\[\]]*\])` + // an image, and its description
		`|(?i:<img\s(?:\balt="([^"]*)"|"[^"]*"|[^<>"])*>)` +
		`|(?m:^ *\[[^\[\]]+\]:\s*<?data:.*)` + // an image that is referred to by name
		`|<!--[^<]*?-->` +
		`|<a (?:id|name)="[^"]*"></a>`)

	component = regexp.MustCompile(codeSpan +
		`|\{/\*[^{]*?\*/\}` +
		`|</?[A-Z][\w.]*(?:\s(?:\b(?:title|label)="([^"]*)"|"[^"]*"|\{(?:[^{}]|\{[^{}]*\})*\}|[^<>"{])*)?/?>`)

	dataURI = regexp.MustCompile(`(data:[\w.+/=;-]*;base64,)[\w+/=%-]{256,}`)
)

// withoutMarkup drops comments and link targets, and puts each image's description
// in its place.
func withoutMarkup(prose string) string {
	prose = withoutData(prose)
	for _, sign := range []string{"![", "<!--", "<img", "<IMG", "<a ", "data:"} {
		if strings.Contains(prose, sign) {
			return reduce(markup, prose)
		}
	}
	return prose
}

// withoutComponents drops MDX's comments and the tags of its components, but for
// their titles.
func withoutComponents(prose string) string {
	if strings.Contains(prose, "```") { // a fence that is indented inside a component
		return prose
	}
	return reduce(component, prose)
}

// withoutData drops the content of files that are pasted in as base64.
func withoutData(text string) string {
	if !strings.Contains(text, ";base64,") {
		return text
	}
	return dataURI.ReplaceAllString(text, "${1}...")
}

// reduce replaces each match, other than a code span, with what its groups
// captured. Every line keeps its number.
func reduce(pattern *regexp.Regexp, text string) string {
	return pattern.ReplaceAllStringFunc(text, func(match string) string {
		groups := pattern.FindStringSubmatch(match)
		if match[0] == '`' || groups == nil {
			return match
		}
		return oneLine(strings.Join(groups[1:], "")) + strings.Repeat("\n", strings.Count(match, "\n"))
	})
}
