package where

import (
	"math/rand/v2"
	"regexp"
	"testing"
)

// PostgreSQL decides by the pattern what is a list, and Go by decoding it.
func TestListPatternAgreesWithMembers(t *testing.T) {
	pattern := regexp.MustCompile(ListPattern)
	pieces := []string{`"a"`, `"中"`, `"\n"`, "\"\n\"", `"\u00e9"`, `"\u0000"`, `"\ud83d\ude00"`, `"\ud83d"`, `"\x"`, `"`,
		"1", "-0.5", "1e5", "1e500", "01", "true", "null", "[]", "{}", "]", ",", ",", ",", ",", " "}
	random := rand.New(rand.NewPCG(1, 2))
	lists := 0
	for range 20_000 {
		value := "["
		for range random.IntN(5) {
			value += pieces[random.IntN(len(pieces))]
		}
		value += "]"
		got := members(value)
		isList := len(got) != 1 || got[0] != value
		if isList != pattern.MatchString(value) {
			t.Fatalf("%s has the members %q, but the pattern disagrees", value, got)
		}
		if isList {
			lists++
		}
	}
	if lists < 1000 {
		t.Errorf("only %d values were lists", lists)
	}
}
