package rag_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/rag"
	"github.com/seawall-go/seawall/seawalltest"
)

func TestStreamEvents(t *testing.T) {
	const text = "one two three four"
	restart := rag.Options{Chat: seawall.ChatRequest{Options: seawall.CallOptions{Restart: true}}}
	for name, c := range map[string]struct {
		fault   seawalltest.Break
		options rag.Options
		pause   time.Duration // the consumer's, after each event
		want    string
	}{
		"whole":         {want: "sources|one|two|three|four|generated"},
		"cut":           {fault: seawalltest.Cut, want: "sources|one|reset|" + passage + "|excerpt"},
		"stalled":       {fault: seawalltest.StallMidway, want: "sources|one|reset|" + passage + "|excerpt"},
		"restarted":     {fault: seawalltest.Cut, options: restart, want: "sources|one|reset|one|two|three|four|generated"},
		"slow consumer": {pause: time.Minute, want: "sources|" + text + "|generated"},
	} {
		virtual(t, name, func(t *testing.T) {
			client, provider := connect(t, seawalltest.Options{Delay: time.Second, ChunkDelay: 100 * ms})
			provider.Script(seawalltest.Reply{Text: text, Break: c.fault}, seawalltest.Reply{Text: text})
			var got []string
			for e, err := range newPipeline(t, finding(0, nil, passage), client, c.options).Stream(t.Context(), question) {
				switch must(t, err); {
				case e.Sources != nil:
					got = append(got, "sources")
				case e.Reset:
					got = append(got, "reset")
				case e.Answer != nil:
					got = append(got, e.Answer.Outcome.String())
				default:
					got = append(got, strings.TrimSpace(e.Text))
				}
				time.Sleep(c.pause)
			}
			// Text that breaks off at the instant it comes may be withdrawn unseen.
			if got := strings.Replace(strings.Join(got, "|"), "two|reset", "reset", 1); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}

func TestLeavingAStreamEndsTheCall(t *testing.T) {
	virtual(t, "break", func(t *testing.T) {
		client, provider := connect(t, seawalltest.Options{ChunkDelay: time.Second})
		stream := newPipeline(t, finding(0, nil, passage), client, rag.Options{}).Stream(t.Context(), question)
		if synctest.Wait(); provider.Stats().Requests != 0 {
			t.Error("a request was sent before the stream was ranged over")
		}
		for e := range stream {
			if e.Text != "" {
				break
			}
		}
		if synctest.Wait(); provider.Stats().Requests != 1 || provider.Stats().InFlight != 0 {
			t.Errorf("got %+v, want one request, and that one ended", provider.Stats())
		}
	})
}
