package seawall_test

import (
	"encoding/json"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/seawall-go/seawall"
)

func loadConversation(t *testing.T, data []byte) seawall.Conversation {
	t.Helper()
	var c seawall.Conversation
	if err := json.Unmarshal(data, &c); err != nil {
		t.Fatal(err)
	}
	return c
}

func conversationFixture(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile("testdata/conversation/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// everyField returns a conversation with every field that the format has, and a turn
// from each vendor.
func everyField(t *testing.T) seawall.Conversation {
	t.Helper()
	var parsed seawall.Message
	err := json.Unmarshal([]byte(`{"role":"assistant","prefix":true,"tool_calls":[{"id":"c","type":"custom","custom":{"name":"sql","input":"SELECT 1"}}]}`), &parsed)
	if err != nil {
		t.Fatal(err)
	}
	routed := `{"choices":[{"message":{"content":"Yes","reasoning":"Hm","reasoning_details":[{"type":"reasoning.encrypted","data":"<d>"}]}}]}`
	resp, err := playing(wireReply{Body: routed}).client(t).Chat(t.Context(), ask("hi"))
	if err != nil {
		t.Fatal(err)
	}
	c := seawall.Conversation{
		seawall.System("<a> & \"b\""),
		seawall.User("看", seawall.Part{Text: "t"}, seawall.Part{ImageURL: "https://a.test/b", ImageDetail: "low"}, seawall.Part{Raw: []byte(`{"type": "text", "text": "<"}`)}),
		{Role: "assistant", Name: "n", Refusal: "No"},
		parsed, seawall.ToolResult("c", "1"), resp.Message(),
	}
	for _, p := range allProtocols {
		c = append(c, midToolLoop(t, p, false)...)
	}
	return c
}

func TestConversationLosesNothing(t *testing.T) {
	want := everyField(t)
	data, err := json.Marshal(want)
	if err != nil || strings.Contains(string(data), "sk-secret") {
		t.Fatalf("%s, %v", data, err)
	}
	// A database may store JSON in an order and a spelling of its own.
	var generic any
	if err := json.Unmarshal(data, &generic); err != nil {
		t.Fatal(err)
	}
	rewritten, _ := json.MarshalIndent(generic, "", " ")
	for _, data := range [][]byte{data, rewritten} {
		if got := loadConversation(t, data); !reflect.DeepEqual(got, want) {
			t.Errorf("\n got %+v\nwant %+v", got, want)
		}
	}
}

func TestConversationHoldsNoCredential(t *testing.T) {
	p := seawall.AnthropicMessages
	c := playing(vendors[p].reply(false)).client(t, seawall.WithProtocol(p), seawall.WithBaseURL("http://user:sk-secret@a.test/v1?key=sk-secret"))
	resp, err := c.Chat(t.Context(), ask("hi"))
	if err != nil {
		t.Fatal(err)
	}
	if data, err := json.Marshal(seawall.Conversation{resp.Message()}); err != nil || strings.Contains(string(data), "sk-secret") {
		t.Errorf("%s, %v", data, err)
	}
}

func TestConversationOfVersion1Opens(t *testing.T) {
	got := loadConversation(t, conversationFixture(t, "v1.json"))
	if want := everyField(t); !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
	for _, to := range allProtocols {
		sent := sentTo(t, to, got)
		for from, v := range vendors {
			if strings.Contains(sent, v.secret) != (from == to) {
				t.Errorf("of %v, %v got %s", from, to, sent)
			}
		}
	}
}

// The fixture is a []Message as the release before Conversation wrote it.
func TestConversationReadsAPlainList(t *testing.T) {
	want := seawall.Conversation{
		seawall.System("Be brief."),
		seawall.User("", seawall.Part{Text: "看"}, seawall.ImageURL("https://a.test/b")),
		{Role: "assistant", Reasoning: "Hm", ToolCalls: []seawall.ToolCall{{ID: "a", Name: "f", Arguments: `{"x":1}`}}},
		seawall.ToolResult("a", "1"),
	}
	if got := loadConversation(t, conversationFixture(t, "list.json")); !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
}

func TestConversationRefusesWhatItWouldMisread(t *testing.T) {
	for data, want := range map[string]string{
		`{"version":2,"messages":[]}`: "upgrade seawall",
		`{"messages":[]}`:             `an object with "version"`,
		`"hello"`:                     "must be a list of messages",
		`[1]`:                         "a message must be an object",
		`{"version":1,"messages":[{"text":"lost"}]}`:                                           `unknown field at "/messages/0/text"`,
		`{"version":1,"messages":[{"private":{"blocks":[{"native":"{}],\"model\":\"x\""}]}}]}`: "/messages/0/private/blocks/0/native",
	} {
		c := seawall.Conversation{seawall.User("kept")}
		wantText(t, json.Unmarshal([]byte(data), &c), want)
		if len(c) != 1 || c[0].Content != "kept" {
			t.Errorf("%s left %+v", data, c)
		}
	}
	_, err := json.Marshal(seawall.Conversation{seawall.User("", seawall.Part{Raw: []byte("{")})})
	wantText(t, err, "not valid JSON")
}
