package main

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/seawall-go/seawall/seawalltest"
)

const lastTurn = `document.querySelector("article:last-child")`

func (b *browser) visit(s *service) {
	b.Helper()
	base, _, _ := strings.Cut(s.url, "rag/query")
	b.call("Page.navigate", object{"url": base})
	b.await(`document.querySelector("form").onsubmit != null`)
}

// ask types a question and presses Enter.
func (b *browser) ask(question string) {
	b.Helper()
	b.eval(`document.querySelector("input").focus()`)
	b.call("Input.insertText", object{"text": question})
	b.call("Input.dispatchKeyEvent", object{"type": "keyDown", "key": "Enter", "text": "\r", "windowsVirtualKeyCode": 13})
	b.await(lastTurn + `.querySelector("h2").textContent == ` + fmt.Sprintf("%q", question))
}

// shows waits for the last turn to end, and checks what can be seen of it.
func (b *browser) shows(parts ...string) string {
	b.Helper()
	b.await(`!document.querySelector("#ask").disabled`)
	text := fmt.Sprint(b.eval(lastTurn + ".innerText"))
	wantInOrder(b.T, text, parts...)
	return text
}

func TestPage(t *testing.T) {
	b := openBrowser(t)
	const markup = `<b onclick="x()">bold</b> <script>document.title = "run"</script>`
	dir := t.TempDir()
	plans := "# Plans\n\n## Basic\n\n### Refunds\n\nWithin 14 days.\n\n## Premium `<i>`\n\n### Refunds\n\nWithin 90 days. " + markup + "\n"
	b.must(os.WriteFile(filepath.Join(dir, "plans.md"), []byte(plans), 0o600))
	provider := seawalltest.NewServer(seawalltest.Options{})
	defer provider.Close()
	b.visit(start(t, settings{baseURL: provider.URL, model: "m", docs: dir, rpm: 4}))

	provider.Script(seawalltest.Reply{Text: "Within 90 days [1], not 14 [2, 7]. " + markup, FinishReason: "length", ChunkDelay: 100 * time.Millisecond})
	// The page records each state of the answer, since polling could miss them on a busy machine.
	b.eval(`window.states = [];
		new MutationObserver(() => states.push(document.querySelector(".answer")?.textContent))
			.observe(document.querySelector("main"), {childList: true, subtree: true})`)
	b.ask("Premium refunds? <i>")
	b.await(`states.some(text => text?.startsWith("Within") && !text.includes("bold"))`)
	text := b.shows(markup, "Generated", "rewrite 0 ms", "retrieve", "rerank", "generate", "total", "cut short", "no source 7",
		"[1] Plans › Premium <i> › Refunds", "plans.md#refunds-1, line 9")
	if strings.Contains(text, "90 days. <b") {
		t.Error("the passage is shown before its citation is followed")
	}
	b.eval(`document.querySelector(".answer a").click()`)
	b.await(`document.querySelector(":target").innerText.includes("Within 90 days. <b onclick")`)
	b.await(`document.querySelectorAll(".answer a").length == 2 && !document.querySelector("main :is(b, i, script)") && document.title != "run"`)

	b.ask("What is the capital of France?")
	b.shows("found nothing", "No match")

	provider.Script(seawalltest.Reply{Text: "Withdrawn words that go on", Break: seawalltest.Cut, ChunkDelay: 50 * time.Millisecond})
	b.ask("And abroad?")
	if text := b.shows("90 days", "Excerpt", "Cause"); strings.Contains(text, "Withdrawn") {
		t.Errorf("the broken answer stayed: %s", text)
	}
	if path := os.Getenv("SEAWALL_TEST_SCREENSHOT"); path != "" {
		b.call("Emulation.setDeviceMetricsOverride", object{"width": 900, "height": 900, "deviceScaleFactor": 1, "mobile": false})
		png, err := base64.StdEncoding.DecodeString(fmt.Sprint(b.call("Page.captureScreenshot", object{})["data"]))
		b.must(err)
		b.must(os.WriteFile(path, png, 0o600)) //nolint:gosec // whoever runs the tests names the file
	}

	b.eval(`document.querySelector("#restart").click()`)
	b.ask("And abroad?")
	b.shows("No match")
	b.ask("One too many")
	b.shows("No answer")
	b.await(`performance.getEntriesByType("resource").every(e => e.name == location.origin + "/rag/query")`)
}
