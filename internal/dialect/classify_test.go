package dialect

import (
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
)

type verdict struct {
	kind  Kind
	retry bool
}

var verdicts = map[string]verdict{
	"auth":   {Auth, false},
	"spent":  {QuotaExhausted, false},
	"slow":   {RateLimited, true},
	"long":   {ContextLength, false},
	"filter": {ContentFilter, false},
	"bad":    {BadRequest, false},
	"server": {Server, true},
}

func TestWordings(t *testing.T) {
	table, err := os.ReadFile("testdata/wordings.txt")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(table)) {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		fields := strings.SplitN(line, " ", 4)
		want, known := verdicts[fields[0]]
		status, err := strconv.Atoi(fields[1])
		if !known || err != nil {
			t.Fatalf("unreadable line: %s", line)
		}
		body := fmt.Sprintf(`{"error":{"type":%q,"message":%q}}`, strings.Trim(fields[2], "-"), fields[3])
		if fields[2] == "body" {
			body = fields[3]
		}
		kind, retry := Classify(ParseFailure([]byte(body)), status, nil)
		if got := (verdict{kind, retry}); got != want {
			t.Errorf("got %+v for: %s", got, line)
		}
	}
}

func TestChallengeHeaderOverrulesTheStatus(t *testing.T) {
	kind, _ := Classify(ParseFailure(nil), http.StatusForbidden, http.Header{"Cf-Mitigated": {"challenge"}})
	if kind != Server {
		t.Errorf("kind %d, want Server", kind)
	}
}

func TestAnthropicCodeIsReadFromDetails(t *testing.T) {
	f := ParseFailure([]byte(`{"error":{"type":"rate_limit_error","details":{"error_code":"ramp_limit_exceeded"}}}`))
	if f.Code != "ramp_limit_exceeded" || f.Type != "rate_limit_error" {
		t.Errorf("code %q, type %q", f.Code, f.Type)
	}
}
