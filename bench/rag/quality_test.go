package main

import (
	"math"
	"strings"
	"testing"
)

func TestNDCG(t *testing.T) {
	for ranking, want := range map[string]float64{
		"a b": 1, "a a b": 1, "x x a b": 0.6934, "a": 0.6131, "0 1 2 3 4 5 6 7 8 9 a b": 0, "": 0,
	} {
		if got := ndcg10(strings.Fields(ranking), []string{"a", "b"}); math.Abs(got-want) > 0.0001 {
			t.Errorf("%q scores %.4f, want %v", ranking, got, want)
		}
	}
}
