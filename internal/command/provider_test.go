package command_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/seawall-go/seawall/internal/program"
	"github.com/seawall-go/seawall/seawalltest"
)

func TestProtocols(t *testing.T) {
	for protocol, path := range map[string]string{"responses": "/v1/responses", "anthropic": "/v1/messages"} {
		d := newDesk(t, seawalltest.Options{})
		t.Setenv("ANTHROPIC_BASE_URL", strings.TrimSuffix(d.provider.URL, "v1"))
		t.Setenv("ANTHROPIC_API_KEY", "sk-ant")
		if protocol == "anthropic" {
			d.provider.Script(seawalltest.Reply{Body: `{"type":"message","role":"assistant","stop_reason":"end_turn",
				"content":[{"type":"text","text":"You said: 问1"}],"usage":{"input_tokens":3,"output_tokens":4}}`})
		}
		d.write("in.csv", tickets(1))
		d.run(classify+" -protocol "+protocol, program.AllDone)
		d.wantFile("out.csv", "id,body,answer,error\n1,问1,You said: 问1,\n")

		r := d.provider.Requests()[0]
		if !strings.HasSuffix(r.Path, path) || strings.Contains(fmt.Sprint(r.Header), "sk-house") != (protocol == "responses") {
			t.Errorf("%s: sent to %s with %v", protocol, r.Path, r.Header)
		}
		if stored := d.read("out.csv.jsonl"); !strings.Contains(stored, `"object":"chat.completion"`) {
			t.Errorf("%s: stored %s", protocol, stored)
		}
	}
}

func TestHeadersTakeSecretsFromTheEnvironment(t *testing.T) {
	d := newDesk(t, seawalltest.Options{APIKey: "hunter2"})
	t.Setenv("AZURE_KEY", "hunter2")
	d.write("in.csv", tickets(1))
	for i, flags := range []string{"-header api-key=AZURE_KEY", "-header api-key:~$AZURE_KEY", "-header Authorization:~Bearer~${AZURE_KEY}", "-key-env AZURE_KEY"} {
		d.run(fmt.Sprint(classify, " -header X-Team:~a=b ", flags, " -out ", i, ".csv"), program.AllDone)
		if h := d.provider.Requests()[i].Header; h.Get("X-Team") != "a=b" || strings.Contains(fmt.Sprint(h), "sk-house") {
			t.Errorf("%s: sent %v", flags, h)
		}
	}
	for _, flags := range []string{
		"-header api-key:~hunter2", "-header api-key=hunter2", "-header api-key=sk-hunter2", "-header hunter2",
		"-header api-key: hunter2", "-key-env hunter2", "-header api-key:~$UNSET_KEY",
	} {
		if said := d.refused(classify + " " + flags); strings.Contains(said, "hunter2") {
			t.Errorf("%s: the secret is in %q", flags, said)
		}
	}
}

func TestEndpointsShareTheRowsAndOutliveAnEmptyAccount(t *testing.T) {
	d := newDesk(t, seawalltest.Options{APIKey: "one"})
	azure := serve(t, seawalltest.Options{APIKey: "two", Models: []string{"deployment"}})
	empty := serve(t, seawalltest.Options{Faults: []seawalltest.Fault{{Rate: 1, Status: http.StatusPaymentRequired}}})
	t.Setenv("KEY_1", "one")
	t.Setenv("KEY_2", "two")
	d.write("in.csv", tickets(200))
	d.write("e.json", fmt.Sprintf(`[{"base_url": %q, "key_env": "KEY_1", "rpm": 500, "account": "a"},
		{"name": "azure", "base_url": %q, "headers": {"api-key": "$KEY_2"}, "models": {"m": "deployment"}, "rpm": 500, "account": "a"},
		{"name": "empty", "base_url": %q, "rpm": 100}]`, d.provider.URL, azure.URL, empty.URL))

	d.run(classify+" -endpoints e.json -concurrency 8", program.AllDone, "200 of 200 rows done")
	if a, b := d.requests(), azure.Stats().Requests; a+b != 200 || min(a, b) < 20 {
		t.Errorf("the endpoints that work got %d and %d requests", a, b)
	}
	d.run("check -endpoints e.json -model m", program.SomeFailed, "azure http://", "lists deployment", "key     FAILS")

	d.write("in.csv", tickets(6000))
	d.run(classify+" -out more.csv -endpoints e.json -concurrency 1000 -dry-run", program.AllDone, "10m0s, which the quota sets")
}

func TestAFileOfEndpointsHoldsNoSecret(t *testing.T) {
	d := newDesk(t, seawalltest.Options{})
	d.write("in.csv", tickets(1))
	for entry, words := range map[string]string{
		`"base_url": "http://127.0.0.1:1", "api_key": "hunter2"`:              `no field "api_key"`,
		`"base_url": "http://127.0.0.1:1", "key_env": "hunter2"`:              "empty or not set",
		`"base_url": "http://127.0.0.1:1", "headers": {"api-key": "hunter2"}`: "this is a secret",
		`"base_url": "http://me:hunter2@127.0.0.1:1"`:                         "holds a secret",
		`"base_url": "http://127.0.0.1:1?key=hunter2"`:                        "holds a secret",
		`"base_url": "http://127.0.0.1:1", "rpm": "hunter2"`:                  "line 1: the value is of the wrong type",
		`"name": "a"`: `"base_url"`,
	} {
		d.write("e.json", "[{"+entry+"}]")
		if said := d.refused(classify+" -endpoints e.json", words); strings.Contains(said, "hunter2") {
			t.Errorf("the secret is in %q", said)
		}
	}
	d.refused(classify+" -endpoints e.json -base-url "+d.provider.URL, "put those in the file")
}

func TestAdviceNamesFlagsAndNotGoOptions(t *testing.T) {
	d := newDesk(t, seawalltest.Options{APIKey: "needed"})
	untrusted := httptest.NewUnstartedServer(d.provider)
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	throttled := serve(t, seawalltest.Options{Answer: func(seawalltest.Request) seawalltest.Reply {
		return seawalltest.Reply{Status: http.StatusTooManyRequests, RetryAfter: 24 * time.Hour}
	}})
	d.write("in.csv", tickets(1))
	t.Setenv("OPENAI_API_KEY", "")

	said := d.run(classify, program.Stopped, "no API key was sent", "variable OPENAI_API_KEY") +
		d.run("check", program.SomeFailed, "no API key was sent") +
		d.run("check -base-url "+untrusted.URL, program.SomeFailed, "this system trusts") +
		d.run(classify+" -base-url "+throttled.URL, program.Stopped, "-max-pause")
	if name := regexp.MustCompile(`With[A-Z]\w+|MaxPause`).FindString(said); name != "" {
		t.Errorf("%s is in:\n%s", name, said)
	}
}

func TestCheckSaysHowFarItGets(t *testing.T) {
	d := newDesk(t, seawalltest.Options{APIKey: "sk-house", Models: []string{"m", "n"}})
	d.run("check", program.AllDone, "TCP     works", "key     works", "give -model; the provider lists 2, such as m, n")
	d.run("check -model m", program.AllDone, "model   works")
	for _, r := range d.provider.Requests() {
		if r.Messages != nil {
			t.Errorf("a listed model was asked: %s", r.Body)
		}
	}
	d.run("check -model typo", program.SomeFailed, "key     works", "model   FAILS", "such as m, n")

	t.Setenv("OPENAI_API_KEY", "sk-wrong")
	if said := d.run("check -model m", program.SomeFailed, "TCP     works", "key     FAILS", "OPENAI_API_KEY"); strings.Contains(said, "sk-wrong") {
		t.Errorf("the key is in %q", said)
	}

	untrusted := httptest.NewUnstartedServer(d.provider)
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	d.run("check -base-url "+untrusted.URL, program.SomeFailed, "TCP     works", "TLS     FAILS", "key     not reached")
	untrusted.Close()
	d.run("check -base-url "+untrusted.URL, program.SomeFailed, "TCP     FAILS", "TLS     not reached")
}
