package terms

import (
	"math"
	"strings"
)

// What a term weighs in a question, beside an English word that is as rare. They
// were fitted so that one floor suits both languages; bench/rag measures that.
const (
	pairWeight      = 0.24  // a word of two characters overlaps two other pairs
	characterWeight = 0.015 // it counts when the question has nothing else
	lightWeight     = 0.5   // times the above, for a term that says little about the subject

	// A few passages say little about how rare a term is, so they are counted as if
	// this many others lacked it.
	unseenPassages = 10
)

// Shares returns how much of the question each term stands for, given how many of
// total passages have it. A passage's match is the sum over the terms that it has,
// and at most 1.
//
// For words it is the share of the question's IDF. Chinese needs two corrections,
// since most of a question's pairs are not words. Such a pair is rare without being
// informative, so rarity counts by its square root. And a long question has many
// that no passage could match, so past the weight of one rare word their sum counts
// by its square root too.
func Shares(question []Term, matches []int, total int) []float64 {
	total += unseenPassages
	shares := make([]float64, len(question))
	var words, unspaced float64
	for i, t := range question {
		shares[i] = t.importance(matches[i] > 0)
		rarity := idf(matches[i], total) / idf(0, total)
		switch t.role {
		case roleWord:
			shares[i] *= rarity
			words += shares[i]
		case roleSpelling: // it stands in for words that are counted already
			shares[i] *= rarity
		case roleCharacter, rolePair:
			shares[i] *= math.Sqrt(rarity)
			unspaced += shares[i]
		}
	}
	whole := words + min(unspaced, math.Sqrt(unspaced))
	for i := range shares {
		if whole > 0 {
			shares[i] /= whole
		}
	}
	return shares
}

// Match returns how much of the question a passage with these counts matches, when
// nothing is known of other passages.
func Match(question []Term, counts map[string]int) float64 {
	matches := make([]int, len(question))
	for i, t := range question {
		matches[i] = min(counts[t.Text], 1)
	}
	sum := 0.0
	for i, share := range Shares(question, matches, 1) {
		sum += share * float64(matches[i])
	}
	return min(sum, 1)
}

// importance is t's weight but for its rarity. A light term that no passage has is
// only how the question is put, and does not count against any.
func (t Term) importance(found bool) float64 {
	weight := 1.0
	light := lightWords[t.Text]
	switch t.role {
	case roleCharacter:
		weight = characterWeight
		light = lightCharacters(t.Text) > 0
	case rolePair:
		if t.Evidence == 0 || lightCharacters(t.Text) == 2 {
			return 0
		}
		weight = pairWeight
		light = lightCharacters(t.Text) > 0
	case roleWord, roleSpelling:
	}
	switch {
	case !light:
		return weight
	case found:
		return weight * lightWeight
	}
	return 0
}

// lightWords are the stems of words that questions on any subject are put in.
var lightWords = set(`
	long much mani often soon take get got need want know tell ask mean happen make go like
	way thing possibl pleas thank hello hi anyon anyth someth realli`)

// lightCharacters counts the characters of term that are such words in Chinese.
func lightCharacters(term string) int {
	const light = "要会能在有和与或把被给对从到为也都就还又很不没这那他她它们个些几多久么该应想让去来做说可以时候如果但而后之其上下里中着过得地"
	n := 0
	for _, r := range simplify(term) {
		if strings.ContainsRune(light, r) {
			n++
		}
	}
	return n
}
