package seawall_test

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawalltest"
)

const bedrockStreamPath = "/model/m/invoke-with-response-stream"

// frame wraps a payload as AWS's event streams do.
func frame(payload string) string {
	const headers = "\x0b:event-type\x07\x00\x05chunk"
	b := binary.BigEndian.AppendUint32(nil, uint32(16+len(headers)+len(payload)))
	b = binary.BigEndian.AppendUint32(b, uint32(len(headers)))
	b = binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b))
	b = append(b, headers+payload...)
	return string(binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b)))
}

// framed turns server-sent events into Bedrock's frames.
func framed(stream string) string {
	var frames strings.Builder
	for event := range strings.SplitSeq(strings.TrimSpace(stream), "\n\n") {
		data := base64.StdEncoding.EncodeToString([]byte(strings.TrimPrefix(event, "data: ")))
		frames.WriteString(frame(`{"bytes":"` + data + `"}`))
	}
	return frames.String()
}

func TestBedrocksFramesPassUnchanged(t *testing.T) {
	m := messagesStream
	begun := framed(m.opening + m.output)
	for name, tc := range map[string]struct {
		reply string
		want  error
	}{
		"whole":              {framed(m.whole()), nil},
		"cut after a frame":  {begun, seawall.ErrInterrupted},
		"cut inside a frame": {begun[:20], seawall.ErrInterrupted},
		"an exception":       {begun + frame(`{"message":"for the SDK to report"}`), nil},
		"another vendor's":   {framed(events(`{"generation":"Hi"}`)), nil},
		"a damaged prelude":  {begun + strings.Repeat("\xff", 20), nil},
	} {
		virtual(t, name, func(t *testing.T) {
			r, done := staged(t, []scene{says(tc.reply)})
			got, err := r.do(t.Context(), http.MethodPost, bedrockStreamPath, "{}")
			if !errors.Is(err, tc.want) || got.body != tc.reply || (name == "whole" && done.Usage != vendorUsage) {
				t.Errorf("got %q, %v; reported %+v", got.body, err, done)
			}
			wantIdle(t, r.Client)
		})
	}
}

func TestClaudeMayThinkInSilenceOnBedrock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := messagesStream
		r, _ := staged(t, []scene{pings(framed(m.opening), "", 3*time.Minute, framed(m.output+m.closing))})
		if _, err := r.do(t.Context(), http.MethodPost, bedrockStreamPath, "{}"); err != nil {
			t.Error(err)
		}
	})
}

func TestTransportChargesAnAnswerThatReportsNoUsage(t *testing.T) {
	const limited = `{"model":"m","max_tokens":300,"max_output_tokens":300`
	text := strings.Repeat("four", 100)
	claude := messagesStream.opening + strings.Replace(messagesStream.output, "Hi", text, 1)
	queued := `{"id":"resp_1","status":"queued"}`
	for name, tc := range map[string]struct {
		path, request, reply string
		tokens               float64
	}{
		"Messages, cut":       {"/messages", streamBody, claude, 100},
		"Bedrock, cut":        {bedrockStreamPath, "{}", framed(claude), 100},
		"Gemini, cut":         {"/models/m:streamGenerateContent?alt=sse", "{}", strings.Replace(geminiStream.output, "Hi", text, 1), 100},
		"in the background":   {"/responses", limited + `,"background":true}`, queued, 300},
		"a background stream": {"/responses", limited + `,"background":true,"stream":true}`, events(`{"type":"response.created"}`), 300},
		"an unknown model":    {"/model/m/invoke", limited + "}", `{"generation":"Hi"}`, 300},
		"unknown frames":      {bedrockStreamPath, limited + "}", framed(events(`{"generation":"Hi"}`)), 300},
	} {
		virtual(t, name, func(t *testing.T) {
			perToken := seawall.WithPrices(map[string]seawall.Price{"m": {Output: 1e6}})
			r, done := staged(t, []scene{says(tc.reply)}, perToken, capOf(1e6))
			_, _ = r.do(t.Context(), http.MethodPost, tc.path, tc.request)
			if done.Cost != tc.tokens || !done.CostEstimated {
				t.Errorf("reported %+v", done)
			}
			wantSpent(t, r.Client, "", tc.tokens)
		})
	}
}

func TestTransportLeavesOnlyALongWaitToTheSDK(t *testing.T) {
	for name, tc := range map[string]struct {
		wait     time.Duration
		retry    seawall.Retry
		timeouts seawall.Timeouts
		final    bool
	}{
		"past the default MaxWait": {wait: 3 * time.Minute},
		"past it in two waits":     {wait: 90 * time.Second},
		"after three tries":        {wait: 50 * time.Second, final: true},
		"MaxWait is set":           {wait: 3 * time.Minute, retry: seawall.Retry{MaxWait: time.Minute}, final: true},
		"MaxAttempts is set":       {wait: 3 * time.Minute, retry: seawall.Retry{MaxAttempts: 2}, final: true},
		"past the deadline":        {wait: 3 * time.Minute, timeouts: seawall.Timeouts{Total: time.Minute}, final: true},
	} {
		virtual(t, name, func(t *testing.T) {
			throttles := func(seawalltest.Request) seawalltest.Reply {
				return seawalltest.Reply{Status: http.StatusTooManyRequests, RetryAfter: tc.wait}
			}
			r := newRelayed(t, seawalltest.Options{Answer: throttles}, seawall.WithRetry(tc.retry), seawall.WithTimeouts(tc.timeouts))
			got, err := r.do(t.Context(), http.MethodPost, "/chat/completions", plainBody)
			if final := got.header.Get("X-Should-Retry") == "false"; err != nil || final != tc.final {
				t.Errorf("got %+v, %v", got, err)
			}
		})
	}
}

func TestTransportsLastTryWaitsForASlowModel(t *testing.T) {
	for way, body := range map[string]string{"plain": plainBody, "stream": streamBody} {
		for name, tc := range map[string]struct {
			delay    time.Duration
			timeouts seawall.Timeouts
			want     error
		}{
			"slow":        {delay: 4 * time.Minute},
			"hung":        {delay: time.Hour, want: seawall.ErrReadTimeout},
			"Read is set": {4 * time.Minute, seawall.Timeouts{Read: 30 * time.Second}, seawall.ErrReadTimeout},
		} {
			virtual(t, way+"/"+name, func(t *testing.T) {
				r := newRelayed(t, seawalltest.Options{Delay: tc.delay}, seawall.WithTimeouts(tc.timeouts))
				for range 3 {
					_, err := r.do(t.Context(), http.MethodPost, "/chat/completions", body)
					if !errors.Is(err, tc.want) {
						t.Fatalf("got %v, want %v", err, tc.want)
					}
					if err != nil {
						break // the breaker may refuse the next
					}
				}
			})
		}
	}
}
