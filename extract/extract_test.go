package extract_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/extract"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/seawalltest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type person struct {
	Name string `json:"name" jsonschema:"the full name"`
	Age  uint8  `json:"age"`
	City string `json:"city,omitempty"`
}

const ada = `{"name":"Ada","age":36}`

var ask = seawall.ChatRequest{Messages: []seawall.Message{seawall.User("Who?")}}

func scripted(t *testing.T, replies ...seawalltest.Reply) (*seawall.Client, *seawalltest.Server) {
	t.Helper()
	srv := seawalltest.NewInMemory(seawalltest.Options{})
	t.Cleanup(srv.Close)
	srv.Script(replies...)
	c, err := seawall.New(seawall.WithBaseURL("http://provider.test/v1"), seawall.WithHTTPTransport(srv.Transport()),
		seawall.WithModel("m"), seawall.WithRetry(seawall.Retry{MaxAttempts: 1}))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return c, srv
}

func saying(t *testing.T, texts ...string) (*seawall.Client, *seawalltest.Server) {
	t.Helper()
	c, srv := scripted(t)
	for _, text := range texts {
		srv.Script(seawalltest.Reply{Text: text})
	}
	return c, srv
}

func TestReadsThroughWhatModelsPutAroundJSON(t *testing.T) {
	for _, text := range []string{
		ada,
		"\n " + ada + "\n",
		"```json\n" + ada + "\n```",
		"```JSON\r\n" + ada + "\r\n```\r\n",
		"```" + ada + "```",
		"```json" + ada + "```",
		"``` json\n" + ada + "\n```",
		"````json5\n" + ada + "\n````",
		"```javascript\n" + ada + "\n```",
		"```json\n" + ada,
		"好的：\n```json\n" + ada + "\n```\nAnything else?",
		"<think>maybe ```json\n{\"name\":\"Bob\",\"age\":1}\n```</think>\n```json\n" + ada + "\n```",
		"maybe ```json\n{\"name\":\"Bob\",\"age\":1}\n```\n</think>\n\n" + ada,
		`{"name":"Ada","age":36.0,"city":null}`,
	} {
		c, srv := saying(t, text)
		got, resp, err := extract.Chat[person](t.Context(), c, ask, extract.Options{})
		if err != nil || got != (person{Name: "Ada", Age: 36}) || resp.Text() != ada || srv.Stats().Requests != 1 {
			t.Errorf("%q: got %+v, %q, %v after %d requests", text, got, resp.Text(), err, srv.Stats().Requests)
		}
	}

	c, _ := saying(t, "```json\n{\"name\":\"a ``` </think> b\",\"age\":1}\n```")
	if got, _, err := extract.Chat[person](t.Context(), c, ask, extract.Options{}); got.Name != "a ``` </think> b" {
		t.Errorf("a fence inside a string: got %+v, %v", got, err)
	}
}

func TestAsksAgainWithTheFaultNamed(t *testing.T) {
	for wrong, fault := range map[string]string{
		`{"name":"Ada"}`:                    "age",
		`{"name":"Ada","age":"36"}`:         "/properties/age",
		`{"name":"Ada","age":300}`:          "maximum",
		`{"name":null,"age":3}`:             "/properties/name",
		`{"name":"Ada","age":3,"pet":1}`:    "pet",
		`{"name":"Ada","name":"B","age":3}`: "duplicate",
		`null`:                              "object",
		`Ada is 36.`:                        "not valid JSON",
		ada + ada:                           "more text",
		"```\n" + ada + "\n```\nor\n```\n" + ada + "\n```": "not valid JSON",
	} {
		c, srv := saying(t, wrong, ada)
		got, resp, err := extract.Chat[person](t.Context(), c, ask, extract.Options{})
		if err != nil || got.Age != 36 || resp.Meta.Attempts != 2 {
			t.Fatalf("%s: got %+v, %+v, %v", wrong, got, resp, err)
		}
		m := srv.Requests()[1].Messages
		named, _, _ := strings.Cut(m[len(m)-1].Content, "Answer again")
		if len(m) != 3 || m[1].Content != wrong || !strings.Contains(named, fault) {
			t.Errorf("%s: the repair was %+v, want it to name %q", wrong, m, fault)
		}
	}
}

func TestRepairsAreBoundedAndCounted(t *testing.T) {
	for repairs, want := range map[int]int{0: 2, 3: 4, seawall.Off: 1} {
		calls := 0
		wrong := seawall.ChatFunc(func(context.Context, seawall.ChatRequest) (*seawall.ChatResponse, error) {
			calls++
			return &seawall.ChatResponse{
				Choices: []seawall.Choice{{Message: seawall.Assistant(`{"name":"Ada"}`)}},
				Usage:   seawall.Usage{TotalTokens: 10},
			}, nil
		})
		got, resp, err := extract.Chat[person](t.Context(), wrong, ask, extract.Options{Repairs: repairs})
		if !errors.Is(err, extract.ErrInvalid) || got != (person{}) || calls != want || resp.Usage.TotalTokens != 10*want {
			t.Errorf("Repairs %d: got %+v, %+v, %v after %d calls", repairs, got, resp, err, calls)
		}
	}
}

func TestAReplyThatIsNoAnswerIsAnErrorEvenIfItParses(t *testing.T) {
	refusal := `{"choices":[{"message":{"role":"assistant","refusal":"I cannot."},"finish_reason":"stop"}]}`
	for name, tc := range map[string]struct {
		reply seawalltest.Reply
		also  error
	}{
		"cut":      {seawalltest.Reply{Text: ada, FinishReason: "MAX_TOKENS"}, extract.ErrInvalid},
		"filtered": {seawalltest.Reply{Text: ada, FinishReason: "content_filter: PROHIBITED_CONTENT"}, seawall.ErrContentFilter},
		"refused":  {seawalltest.Reply{Body: refusal}, seawall.ErrContentFilter},
		"canned":   {seawalltest.Reply{Status: 503}, seawall.ErrServer},
		"tool":     {seawalltest.Reply{Text: ada, ToolCalls: []seawalltest.ToolCall{{Name: "f"}}}, extract.ErrInvalid},
	} {
		c, srv := scripted(t, tc.reply)
		chain := fallback.Chain(fallback.Options{}, c, fallback.Static(ada))
		got, _, err := extract.Chat[person](t.Context(), chain, ask, extract.Options{})
		if !errors.Is(err, extract.ErrInvalid) || !errors.Is(err, tc.also) || got != (person{}) || srv.Stats().Requests != 1 {
			t.Errorf("%s: got %+v, %v after %d requests", name, got, err, srv.Stats().Requests)
		}
	}
}

type mood string

func (m *mood) UnmarshalText(text []byte) error {
	if !slices.Contains([]string{"glad", "sad"}, string(text)) {
		return fmt.Errorf("%q is neither glad nor sad", text)
	}
	*m = mood(text)
	return nil
}

func wantValue[T any](t *testing.T, want T, texts ...string) {
	t.Helper()
	c, srv := saying(t, texts...)
	got, _, err := extract.Chat[T](t.Context(), c, ask, extract.Options{})
	if err != nil || !reflect.DeepEqual(got, want) || srv.Stats().Requests != len(texts) {
		t.Errorf("%q: got %#v, %v; want %#v", texts, got, err, want)
	}
}

func TestTypesOtherThanPlainStructs(t *testing.T) {
	wantValue(t, []string{"a", "北京"}, `{"value":["a","北京"]}`)
	wantValue(t, []string{"a"}, `["a"]`)
	wantValue(t, "yes", `{"error":"I cannot"}`, `{"value":"yes"}`)
	wantValue(t, int64(9007199254740993), `{"value":9007199254740993}`)
	wantValue(t, map[string]int{"value": 1}, `{"value":1}`)
	wantValue(t, &person{Name: "Ada", Age: 36}, `null`, ada)
	wantValue(t, mood("sad"), `{"value":"blue"}`, `{"value":"sad"}`)
	wantValue[any](t, []any{true}, `{"value":[true]}`)

	type special struct {
		When  time.Time
		Bytes []byte
		Raw   json.RawMessage
		Maybe *int
		Until *time.Time
		Mood  *mood
	}
	want := special{When: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), Bytes: []byte("hi"), Raw: json.RawMessage(`{"a":1}`)}
	wantValue(t, want, `{"When":"2026-01-02T03:04:05Z","Bytes":"aGk=","Raw":{"a":1},"Maybe":null,"Until":null,"Mood":null}`)
}

func TestTheRequestIsStrictAndTheCallersIsUntouched(t *testing.T) {
	c, srv := saying(t, "no", ada)
	req := seawall.ChatRequest{
		Messages:       append(make([]seawall.Message, 0, 4), seawall.User("Who?")),
		ResponseFormat: &seawall.ResponseFormat{Name: "person"},
		Extra:          map[string]any{"response_format": map[string]any{"type": "text"}},
	}
	if _, _, err := extract.Chat[person](t.Context(), c, req, extract.Options{}); err != nil {
		t.Fatal(err)
	}
	var sent seawall.ChatRequest
	if err := json.Unmarshal(srv.Requests()[0].Body, &sent); err != nil {
		t.Fatal(err)
	}
	const want = `{"type":"object","properties":{"name":{"type":"string","description":"the full name"},` +
		`"age":{"type":"integer","description":"(minimum: 0, maximum: 255)"},"city":{"type":["string","null"]}},` +
		`"required":["name","age","city"],"additionalProperties":false}`
	if f := sent.ResponseFormat; f == nil || f.Name != "person" || !f.Strict || fmt.Sprintf("%s", f.Schema) != want {
		t.Errorf("sent %s", srv.Requests()[0].Body)
	}
	if req.Messages[:2][1].Role != "" || req.ResponseFormat.Schema != nil || len(req.Extra) != 1 {
		t.Errorf("the caller's request became %+v", req)
	}
}

func TestBadArgumentsAreNamedAndNothingIsSent(t *testing.T) {
	c, srv := saying(t)
	type node struct{ Next *node }
	_, _, recursive := extract.Chat[node](t.Context(), c, ask, extract.Options{})
	_, _, channel := extract.Chat[struct{ C chan int }](t.Context(), c, ask, extract.Options{})
	_, _, embedded := extract.Chat[struct {
		person `json:"who"`
	}](t.Context(), c, ask, extract.Options{})
	_, _, noClient := extract.Chat[person](t.Context(), nil, ask, extract.Options{})
	_, _, negative := extract.Chat[person](t.Context(), c, ask, extract.Options{Repairs: -2})
	for want, err := range map[string]error{"cycle": recursive, "chan int": channel, "embedded": embedded, "nil": noClient, "Repairs": negative} {
		if !errors.Is(err, seawall.ErrBadRequest) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a bad request that names %q", err, want)
		}
	}
	if _, err := extract.Schema(c, []byte(`{"type":`), extract.Options{}); err == nil {
		t.Error("Schema took broken JSON")
	}
	if n := srv.Stats().Requests; n != 0 {
		t.Errorf("%d requests were sent", n)
	}
}

func TestSchemaInABatchFailsOnlyTheRowsThatDoNotFit(t *testing.T) {
	c, _ := saying(t, "```json\n{\"score\":3,\"note\":null}\n```", `{"score":9}`, `{"score":8}`, `{"score":0}`, `{"score":5}`)
	const rating = `{"type":"object","properties":{"score":{"type":"integer","minimum":1,"maximum":5},"note":{"type":"string"}},"required":["score"]}`
	checked, err := extract.Schema(c, []byte(rating), extract.Options{})
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for r := range seawall.Batch(t.Context(), checked, slices.Values([]seawall.ChatRequest{ask, ask, ask}), seawall.BatchOptions{Workers: 1}) {
		if errors.Is(r.Err, extract.ErrInvalid) {
			got = append(got, "invalid")
			continue
		}
		if r.Err != nil || r.Response.Raw != nil {
			t.Fatalf("got %+v; a body that says something else must not be kept", r)
		}
		got = append(got, r.Response.Text())
	}
	if want := []string{`{"score":3}`, "invalid", `{"score":5}`}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLiveExtraction(t *testing.T) {
	url := os.Getenv("SEAWALL_TEST_LLAMA")
	if url == "" {
		t.Skip("SEAWALL_TEST_LLAMA is not set")
	}
	c, err := seawall.New(seawall.WithBaseURL(url), seawall.WithAPIKey("sk-test"), seawall.WithModel("tiny"))
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	req := ask
	req.Temperature = new(0.0)

	// The model's words mean nothing, so an answer fits only if the server took the schema.
	type verdict struct {
		Spam   bool  `json:"spam"`
		Urgent *bool `json:"urgent,omitempty"`
	}
	if _, resp, err := extract.Chat[verdict](t.Context(), c, req, extract.Options{Repairs: seawall.Off}); err != nil || !strings.Contains(resp.Text(), `"spam"`) {
		t.Errorf("got %q, %v", resp.Text(), err)
	}
	city, err := extract.Schema(c, []byte(`{"enum":["Oslo","北京"]}`), extract.Options{Repairs: seawall.Off})
	if err != nil {
		t.Fatal(err)
	}
	if resp, err := city.Chat(t.Context(), req); err != nil || (resp.Text() != `"Oslo"` && resp.Text() != `"北京"`) {
		t.Errorf("got %q, %v", resp.Text(), err)
	}
	req.MaxTokens = 2
	if _, _, err := extract.Chat[verdict](t.Context(), c, req, extract.Options{}); !errors.Is(err, extract.ErrInvalid) {
		t.Errorf("a cut answer gave %v", err)
	}
}
