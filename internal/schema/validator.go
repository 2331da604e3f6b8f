package schema

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
)

// adaptToValidator changes s and its children where the validator would misjudge
// them. It compiles patterns as Go's, and it divides in binary floating point, in
// which 19.99 is no multiple of 0.01. [checkMultiple] takes that check over.
func adaptToValidator(s *object) {
	if pattern, ok := s.get("pattern").(string); ok {
		s.set("pattern", goPattern(pattern))
	}
	if _, ok := fractionalStep(s); ok {
		s.set("multipleOf", nil)
	}
	for _, child := range children(s) {
		adaptToValidator(child)
	}
}

// escapes matches an escaped backslash too, so that a "u" after it is left alone.
var escapes = regexp.MustCompile(`\\\\|\\u[0-9a-fA-F]{4}`)

// goPattern rewrites JavaScript's \u4e00 as \x{4e00}.
func goPattern(pattern string) string {
	return escapes.ReplaceAllStringFunc(pattern, func(escape string) string {
		if escape == `\\` {
			return escape
		}
		return `\x{` + escape[len(`\u`):] + `}`
	})
}

// fractionalStep returns the "multipleOf" of s, if that is not a whole number.
func fractionalStep(s *object) (float64, bool) {
	number, _ := s.get("multipleOf").(json.Number)
	step, err := number.Float64()
	return step, err == nil && step != math.Trunc(step)
}

// checkMultiple holds v to a fractional "multipleOf" of s, in decimal arithmetic.
func checkMultiple(v json.Number, s *object) error {
	step, ok := fractionalStep(s)
	if !ok {
		return nil
	}
	value, _ := v.Float64() // parseTree has checked it
	if !new(big.Rat).Quo(decimal(value), decimal(step)).IsInt() {
		return fmt.Errorf("multipleOf: %s is not a multiple of %v", v, step)
	}
	return nil
}

// decimal returns the shortest decimal that reads as f, which is finite.
func decimal(f float64) *big.Rat {
	exact, _ := new(big.Rat).SetString(strconv.FormatFloat(f, 'g', -1, 64))
	return exact
}
