package terms

import (
	"math"
	"strings"
)

// A Term is one term of a question.
type Term struct {
	Text  string
	Count int
	// Evidence is how far a match goes to show that a passage is relevant at
	// all. A passage whose matches add up to less than 1 is not a hit.
	Evidence float32

	role role
}

// A role is what a term is in its question.
type role int

const (
	roleWord      role = iota
	roleSpelling       // another way to write the words beside it, such as "wifi" for "Wi-Fi"
	roleCharacter      // of a script without spaces
	rolePair           // of such characters, which may or may not be a word
)

// Query returns the distinct terms of a question, in order.
//
// Single characters improve the ranking of Chinese, but nearly every passage
// shares one with any question, so nothing would ever be "no match". A word or
// a pair is therefore evidence enough, while single characters are only when
// more than half of the question's match.
func (a *Analyzer) Query(text string) []Term {
	var (
		list  []Term
		chars []int // indexes in list
		seen  = make(map[string]int)
	)
	add := func(term string, evidence float32, r role) (first bool) {
		i, ok := seen[term]
		if !ok {
			i = len(list)
			seen[term] = i
			list = append(list, Term{Text: term, role: r})
		}
		list[i].Count++
		list[i].Evidence = max(list[i].Evidence, evidence)
		return !ok
	}
	word := func(stem string) {
		add(stem, 1, roleWord)
		add(apart+stem, 1, roleSpelling)
	}
	a.scan(text, word, func(stem string) { add(stem, 1, roleSpelling) }, func(s string) {
		run := []rune(s)
		filler := fillers(run)
		for i := range run {
			if !filler[i] && add(string(run[i]), 0, roleCharacter) {
				chars = append(chars, len(list)-1)
			}
			switch {
			case i == 0, filler[i-1] && filler[i]:
			case filler[i-1] || filler[i]: // may be a real word, such as 目的
				add(string(run[i-1:i+1]), 0, rolePair)
			default:
				add(string(run[i-1:i+1]), 1, rolePair)
			}
		}
	})
	for _, i := range chars {
		// The quarter keeps the sum clear of 1 on both sides, despite rounding.
		list[i].Evidence = 2 / (float32(len(chars)) + 0.25)
	}
	return list
}

// Weight returns the part of t's BM25 score that is the same for every passage,
// given that it occurs in matches of total passages.
func (t Term) Weight(matches, total int) float64 {
	return float64(t.Count) * idf(matches, total) * (K1 + 1)
}

// idf is the inverse document frequency of a term.
func idf(matches, total int) float64 {
	return math.Log(1 + (float64(total-matches)+0.5)/(float64(matches)+0.5))
}

// fillers marks the characters of run that belong to Chinese function words.
func fillers(run []rune) []bool {
	marks := make([]bool, len(run))
	for i := range run {
		for end := i + 1; end <= min(i+3, len(run)); end++ {
			if fillerWords[string(run[i:end])] {
				for j := i; j < end; j++ {
					marks[j] = true
				}
			}
		}
	}
	return marks
}

// fillerWords are the particles, pronouns and question words of Chinese, in
// both scripts. They are dropped from questions only.
var fillerWords = set(`
	的 了 吗 嗎 呢 吧 啊 呀 是 我 你 您 谁 誰 哪 啥
	我们 我們 你们 你們 他们 他們 这个 這個 那个 那個 一个 一個 一下 请问 請問
	什么 什麼 为什么 為什麼 怎么 怎麼 怎么样 怎麼樣 怎么办 怎麼辦 怎样 怎樣 如何 为何 為何
	哪些 哪个 哪個 哪里 哪裡 哪儿 多少 是否 能否 可否 可以 能不能 是不是 有没有 有沒有`)

// stopWords are the closed word classes of English.
var stopWords = set(`
	a an the this that these those each every any some such both either neither other another
	i me my mine myself we our ours ourselves you your yours yourself yourselves
	he him his himself she her hers herself it its itself they them their theirs themselves
	what which who whom whose when where why how whether
	am is are was were be been being have has had having do does did doing
	can could may might must shall should will would cannot
	i'm i've i'd i'll we're we've we'd we'll you're you've you'd you'll he's she's it's
	they're they've they'd they'll that's there's here's what's who's when's where's why's how's let's
	isn't aren't wasn't weren't hasn't haven't hadn't don't doesn't didn't
	can't couldn't won't wouldn't shouldn't mustn't
	and or but nor if then than because as so while although though
	of at by for with about against between into onto through during before after above below
	to from up down in out on off over under upon within until
	no not only very too also just again once here there all more most same own`)

func set(words string) map[string]bool {
	m := make(map[string]bool)
	for word := range strings.FieldsSeq(words) {
		m[word] = true
	}
	return m
}
