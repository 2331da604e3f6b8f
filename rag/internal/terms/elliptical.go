package terms

import "regexp"

// leansOnEarlier matches a question that continues a sentence, or has a pronoun in
// place of its subject. It sees folded, simplified text.
var leansOnEarlier = regexp.MustCompile(`^\W*(?:and|but|or|also|what about|how about|what if)\b` +
	`|\b(?:it|its|they|them|their)\b|\b(?:that|this|those|these|there|one|then)\W*$` +
	`|^(?:那|还有|如果是)|^\pL{1,8}呢\PL*$|它|[这那][个些样种]|[这那]里`)

// Elliptical reports whether a question cannot be understood alone: it leans on an
// earlier one, or has no words to search for. It errs both ways, so it may only
// choose between ways to search.
func Elliptical(question string) bool {
	return leansOnEarlier.MatchString(simplify(fold(question))) || len(new(Analyzer).Query(question)) == 0
}
