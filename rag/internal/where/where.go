// Package where evaluates conditions on metadata. Its patterns say what counts as
// a number, a date and a list, in a syntax that Go and PostgreSQL read alike, so
// that both stores agree.
package where

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/seawall-go/seawall/rag/internal/ingest"
)

const (
	number = `-?(0|[1-9][0-9]*)(\.[0-9]{1,30})?([eE][-+]?[0-9]{1,2})?`

	// An escape of NUL, or of half a character, is not text that PostgreSQL can hold.
	hex     = `[0-9a-fA-F]`
	escape  = `u(000[1-9a-fA-F]|00[1-9a-fA-F]` + hex + `|0[1-9a-fA-F]` + hex + `{2}|[1-9a-cA-CefEF]` + hex + `{3}|[dD][0-7]` + hex + `{2}|` + pair + `)`
	pair    = `[dD][89abAB]` + hex + `{2}\\u[dD][c-fC-F]` + hex + `{2}`
	space   = `[ \t\n\r]*`
	element = space + `("([^"\\\x01-\x1f]|\\(["\\/bfnrt]|` + escape + `))*"|` + number + `|true|false|null)` + space

	// NumberPattern matches a number as JSON writes it.
	NumberPattern = `^` + number + `$`

	// DatePattern matches an ISO 8601 date, with or without a time and a zone, and
	// with the spaces that YAML allows before those. It does not know how long each
	// month is.
	DatePattern = `^[1-9][0-9]{3}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])` +
		`([T ]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9](\.[0-9]{1,9})?)?( ?(Z|[-+](0[0-9]|1[0-4])(:?[0-5][0-9])?))?)?$`

	// ListPattern matches a JSON array that holds no array or object.
	ListPattern = `^\[(` + element + `(,` + element + `)*|` + space + `)\]$`
)

var (
	numberPattern = regexp.MustCompile(NumberPattern)
	datePattern   = regexp.MustCompile(DatePattern)
)

// The limits of one query.
const (
	maxConditions = 100
	maxValues     = 100_000
)

// Condition is rag.Condition, field for field.
type Condition = struct {
	Key      string
	AnyOf    []string
	Min, Max string
}

// A Test is a condition that has been checked. A value passes if one of its
// members passes every part.
type Test struct {
	Key string

	// If HasAnyOf is set, a member must be one of Texts or equal one of Numbers.
	HasAnyOf       bool
	Texts, Numbers []string

	// The inclusive bounds, either numbers or times. A zero one is open.
	MinNumber, MaxNumber string
	MinTime, MaxTime     time.Time
}

// Tests all have to pass.
type Tests []Test

// Compile checks conditions. The result shares nothing with them.
func Compile[C ~Condition](conditions []C) (Tests, error) {
	if len(conditions) > maxConditions {
		return nil, fmt.Errorf("%w: Where has over %d conditions; use AnyOf for the values of one key", ingest.ErrInvalid, maxConditions)
	}
	var tests Tests
	for i, c := range conditions {
		t, err := compile(Condition(c))
		if err != nil {
			return nil, fmt.Errorf("%w: Where[%d], on %.60q: %w", ingest.ErrInvalid, i, t.Key, err)
		}
		tests = append(tests, t)
	}
	return tests, nil
}

func compile(c Condition) (Test, error) {
	t := Test{Key: c.Key, HasAnyOf: c.AnyOf != nil}
	switch {
	case c.Key == "" || !ingest.Storable(c.Key):
		return t, errors.New("give the Key of an entry of Metadata")
	case c.AnyOf == nil && c.Min == "" && c.Max == "":
		return t, errors.New("it asks for nothing; give AnyOf, Min or Max")
	case len(c.AnyOf) > maxValues:
		return t, fmt.Errorf("AnyOf has over %d values; give those documents a value in common", maxValues)
	}
	for _, value := range c.AnyOf {
		if numberPattern.MatchString(value) {
			t.Numbers = append(t.Numbers, value)
		} else if ingest.Storable(value) { // no document can have any other
			t.Texts = append(t.Texts, value)
		}
	}
	slices.Sort(t.Texts)
	slices.SortFunc(t.Numbers, compareNumbers)
	err := t.setRange(c.Min, c.Max)
	return t, err
}

func (t *Test) setRange(least, most string) error {
	isNumber := func(bound string) bool { return bound == "" || numberPattern.MatchString(bound) }
	var reversed bool
	if isNumber(least) && isNumber(most) {
		t.MinNumber = least
		t.MaxNumber = most
		reversed = least != "" && most != "" && compareNumbers(least, most) > 0
	} else {
		t.MinTime = parseTime(least)
		t.MaxTime = parseTime(most)
		if (least != "" && t.MinTime.IsZero()) || (most != "" && t.MaxTime.IsZero()) {
			return fmt.Errorf("the bounds are %.40q and %.40q; give numbers, such as 9.5, or ISO dates, such as 2024-03-01", least, most)
		}
		if len(most) == len(time.DateOnly) { // to the end of that day
			t.MaxTime = t.MaxTime.Add(24*time.Hour - time.Microsecond)
		}
		reversed = most != "" && t.MinTime.After(t.MaxTime)
	}
	if reversed {
		return fmt.Errorf("its Min, %.40s, is above Max, %.40s; swap them", least, most)
	}
	return nil
}

// maxRemembered bounds the results that a matcher keeps.
const maxRemembered = 4096

// Matcher returns a function that reports whether metadata passes every test. Many
// passages have the same value, so it remembers results, and is not safe for
// concurrent use.
func (tests Tests) Matcher() func(metadata map[string]string) bool {
	type key struct {
		test  int
		value string
	}
	results := make(map[key]bool)
	return func(metadata map[string]string) bool {
		for i := range tests {
			value, ok := metadata[tests[i].Key]
			if !ok {
				return false
			}
			passed, known := results[key{i, value}]
			if !known {
				if len(results) == maxRemembered {
					clear(results)
				}
				passed = slices.ContainsFunc(members(value), tests[i].passes)
				results[key{i, value}] = passed
			}
			if !passed {
				return false
			}
		}
		return true
	}
}

func (t *Test) passes(member string) bool {
	hasBounds := t.MinNumber != "" || t.MaxNumber != ""
	isNumber := (hasBounds || len(t.Numbers) > 0) && numberPattern.MatchString(member)
	if t.HasAnyOf {
		_, found := slices.BinarySearch(t.Texts, member)
		if isNumber {
			_, found = slices.BinarySearchFunc(t.Numbers, member, compareNumbers)
		}
		if !found {
			return false
		}
	}
	switch {
	case hasBounds:
		return isNumber &&
			(t.MinNumber == "" || compareNumbers(member, t.MinNumber) >= 0) &&
			(t.MaxNumber == "" || compareNumbers(member, t.MaxNumber) <= 0)
	case !t.MinTime.IsZero() || !t.MaxTime.IsZero():
		at := parseTime(member)
		return !at.IsZero() && !at.Before(t.MinTime) && (t.MaxTime.IsZero() || !at.After(t.MaxTime))
	}
	return true
}

// members returns the members of a value that matches ListPattern, less any null,
// and otherwise the value itself. The decoder is much faster than the pattern.
func members(value string) []string {
	if !strings.HasPrefix(value, "[") || !strings.HasSuffix(value, "]") {
		return []string{value}
	}
	var list []string
	d := jsontext.NewDecoder(strings.NewReader(value))
	_, _ = d.ReadToken() // the bracket
	for {
		token, err := d.ReadToken()
		switch kind := token.Kind(); {
		case err != nil, kind == '[', kind == '{',
			kind == '"' && !ingest.Storable(token.String()),
			kind == '0' && !numberPattern.MatchString(token.String()),
			kind == ']' && d.InputOffset() != int64(len(value)):
			return []string{value}
		case kind == ']':
			return list
		case kind != 'n':
			list = append(list, token.String())
		}
	}
}

// compareNumbers is exact, since IDs can have more digits than a float64.
func compareNumbers(a, b string) int {
	x, _ := strconv.ParseFloat(a, 64)
	y, _ := strconv.ParseFloat(b, 64)
	if x != y || a == b {
		return cmp.Compare(x, y)
	}
	exactA, _ := new(big.Rat).SetString(a)
	exactB, _ := new(big.Rat).SetString(b)
	return exactA.Cmp(exactB)
}

// parseTime returns the zero time for what is not a date. A date without a time is
// the start of its day, and a time without a zone is in UTC.
func parseTime(s string) time.Time {
	m := datePattern.FindStringSubmatch(s)
	if m == nil {
		return time.Time{}
	}
	clock := m[3]
	seconds := m[5]
	zone := m[7]
	zoneHours := m[9]
	zoneMinutes := m[10]
	layout := time.DateOnly
	if clock != "" {
		layout += clock[:1] + "15:04"
	}
	if seconds != "" {
		layout += ":05"
	}
	if zone != "" {
		layout += "Z0700"
		s = strings.TrimSuffix(s, zone) + strings.ReplaceAll(strings.TrimSpace(zone), ":", "")
		if zoneHours != "" && zoneMinutes == "" {
			s += "00"
		}
	}
	at, _ := time.Parse(layout, s)
	return at.Round(time.Microsecond) // as PostgreSQL does
}
