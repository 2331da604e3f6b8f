package redislimit_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/limiter"
	"github.com/seawall-go/seawall/limiter/redislimit"
	"github.com/seawall-go/seawall/seawalltest"
)

// fixture returns the commands that make each key of a file, marked with a version.
func fixture(t *testing.T, file, version string) (keys map[string][][]any) {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(bytes.ReplaceAll(text, []byte("v1"), []byte(version)), &keys); err != nil {
		t.Fatal(err)
	}
	return keys
}

// load stores the fixture's key for the site's algorithm, marked with a version.
// Its live charges, of 40 and 5, are stamped in the year 2100 so that they stay.
func load(t *testing.T, s site, version string) {
	t.Helper()
	for key, commands := range fixture(t, "testdata/format1.json", version) {
		if strings.HasPrefix(key, s.algorithm) {
			store(t, s, key, commands)
		}
	}
}

// store runs a fixture's commands on one key.
func store(t *testing.T, s site, key string, commands [][]any) {
	t.Helper()
	for _, c := range commands {
		if err := s.client.Do(t.Context(), append([]any{c[0], s.prefix + key}, c[1:]...)...).Err(); err != nil {
			t.Fatal(err)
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

// timestamp matches a time in microseconds, but not the digits of a fraction.
var timestamp = regexp.MustCompile(`[ ",]1\d{15}\b`)

// restore stores a dump of keys, with its times moved as if it had just been written.
func restore(t *testing.T, s site, file string) {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	var dump struct {
		Written int64
		Keys    map[string][][]any
	}
	if err := json.Unmarshal(text, &dump); err != nil {
		t.Fatal(err)
	}
	age := time.Now().UnixMicro() - dump.Written
	text = timestamp.ReplaceAllFunc(text, func(match []byte) []byte {
		stamp, _ := strconv.ParseInt(string(match[1:]), 10, 64)
		return strconv.AppendInt([]byte{match[0]}, stamp+age, 10)
	})
	if err := json.Unmarshal(text, &dump); err != nil {
		t.Fatal(err)
	}
	for key, commands := range dump.Keys {
		store(t, s, key, commands)
	}
	expire(t, s)
}

// releasedKeys is a dump of what commit b877025 wrote. Under each algorithm and each
// of two keys, it charged 40 and 5, and settled the 40 at 25. A client of that commit
// also made one call to each model in TestAReleasedQuotaStillCounts.
const releasedKeys = "testdata/released-b877025.json"

func TestReleasedKeysStillCount(t *testing.T) {
	everywhere(t, func(t *testing.T, s site) {
		restore(t, s, releasedKeys)
		defer expire(t, s)
		l := s.limiter(t, perDay(100), redislimit.Options{})
		for _, key := range []string{"用户 7", strings.Repeat("long", 40)} {
			if d := allow(t, l, key, 10); !d.Allowed || d.Remaining != 60 {
				t.Errorf("%s: %+v, want 60 left", key, d)
			}
		}
	})
}

func TestAReleasedQuotaStillCounts(t *testing.T) {
	s := newSite(t, "log", env(t, "SEAWALL_TEST_REDIS"))
	restore(t, s, releasedKeys)
	defer expire(t, s)
	provider := seawalltest.NewServer(seawalltest.Options{})
	defer provider.Close()
	factory := redislimit.Factory(s.client, redislimit.Options{Prefix: s.prefix, Timeout: time.Minute})
	c, err := seawall.New(seawall.WithBaseURL(provider.URL), seawall.WithTimeouts(seawall.Timeouts{Total: time.Hour}), seawall.WithQuota(
		seawall.Quota{Model: "few-requests", Requests: perDay(2), Factory: factory},
		seawall.Quota{Model: "few-tokens", Tokens: perDay(2500), Factory: factory}))
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	for _, model := range []string{"few-requests", "few-tokens"} {
		req := seawall.ChatRequest{Model: model, MaxTokens: 1000, Messages: []seawall.Message{seawall.User("hi")}}
		for _, want := range []error{nil, seawall.ErrRateLimited} {
			if _, err := c.Chat(t.Context(), req); !errors.Is(err, want) {
				t.Errorf("%s: got %v, want %v", model, err, want)
			}
		}
	}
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
