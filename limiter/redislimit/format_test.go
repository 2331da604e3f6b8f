package redislimit_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/seawall-go/seawall/limiter"
	"github.com/seawall-go/seawall/limiter/redislimit"
)

// load stores the fixture's key for the site's algorithm, marked with a version.
// Its live charges, of 40 and 5, are stamped in the year 2100 so that they stay.
func load(t *testing.T, s site, version string) {
	t.Helper()
	text, err := os.ReadFile("testdata/format1.json")
	if err != nil {
		t.Fatal(err)
	}
	var keys map[string][][]any
	if err := json.Unmarshal(bytes.ReplaceAll(text, []byte("v1"), []byte(version)), &keys); err != nil {
		t.Fatal(err)
	}
	for key, commands := range keys {
		if !strings.HasPrefix(key, s.algorithm) {
			continue
		}
		for _, c := range commands {
			if err := s.client.Do(t.Context(), append([]any{c[0], s.prefix + key}, c[1:]...)...).Err(); err != nil {
				t.Fatal(err)
			}
		}
	}
}

// expire keeps a fixture from staying on a shared server until 2100.
func expire(t *testing.T, s site) {
	t.Helper()
	for _, key := range s.keys(t) {
		s.client.Expire(t.Context(), key, time.Minute)
	}
}

func TestFormat1(t *testing.T) {
	everywhere(t, func(t *testing.T, s site) {
		load(t, s, "v1")
		defer expire(t, s)
		l := s.limiter(t, limiter.PerMinute(100), redislimit.Options{})
		if d := allow(t, l, "tokens:gpt", 5); !d.Allowed || d.Remaining != 50 {
			t.Errorf("%+v, want 50 left", d)
		}
		old := limiter.Decision{Allowed: true, Receipt: 4102444800000001}
		if err := l.Settle(t.Context(), limiter.Request{Key: "tokens:gpt", N: 40}, old, 10); err != nil {
			t.Fatal(err)
		}
		if d := allow(t, l, "tokens:gpt", 100); d.Remaining != 80 {
			t.Errorf("%+v, want 80 left", d)
		}
	})
}

func TestForeignKeysAreRefusedAndKept(t *testing.T) {
	everywhere(t, func(t *testing.T, s site) {
		load(t, s, "v2")
		defer expire(t, s)
		l, key := s.limiter(t, limiter.PerMinute(100), redislimit.Options{}), s.keys(t)[0]
		refused := func(names string) {
			t.Helper()
			before := s.client.Dump(t.Context(), key).Val()
			_, err := l.Allow(t.Context(), limiter.Request{Key: "tokens:gpt"})
			if !errors.Is(err, redislimit.ErrFormat) || !strings.Contains(err.Error(), names) {
				t.Errorf("%v, want an ErrFormat that names %s", err, names)
			}
			if s.client.Dump(t.Context(), key).Val() != before {
				t.Error("the key was changed")
			}
		}
		refused("format 2")
		s.client.Del(t.Context(), key)
		s.client.HSet(t.Context(), key, "someone", "else's")
		refused("Options.Prefix")
	})
}
