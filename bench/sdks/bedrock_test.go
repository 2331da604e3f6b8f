package sdks

import (
	"bytes"
	"context"
	"encoding/base64"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/bedrock"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/protocol/eventstream"
)

func (c connection) bedrock() *anthropic.Client {
	credentials := aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
		return aws.Credentials{AccessKeyID: "id", SecretAccessKey: "secret"}, nil
	})
	cloud := bedrock.WithConfig(aws.Config{Region: "here", Credentials: credentials})
	return new(anthropic.NewClient(option.WithHTTPClient(c.http), cloud, option.WithBaseURL(c.url)))
}

var bedrockParams = anthropic.MessageNewParams{Model: "anthropic.m", MaxTokens: 100, Messages: claudePrompt}

func (m mishap) RoundTrip(r *http.Request) (*http.Response, error) {
	reply, err := m(r)
	if reply != nil {
		reply.Request = r
	}
	return reply, err
}

func TestBedrockIsRetriedWithItsSignedBytes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sent []string
		var provider mishap = func(r *http.Request) (*http.Response, error) {
			var whole strings.Builder
			_ = r.Write(&whole)
			sent = append(sent, whole.String())
			if len(sent) == 1 {
				return refuses(http.StatusServiceUnavailable)(r)
			}
			return replies(http.StatusOK, strings.NewReader(`{"content":[{"type":"text","text":"Hi"}]}`))
		}
		_, c := guard(t, connection{"https://provider.test", &http.Client{Transport: provider}})
		if _, err := c.bedrock().Messages.New(t.Context(), bedrockParams); err != nil {
			t.Fatal(err)
		}
		if len(sent) != 2 || sent[0] != sent[1] || !strings.Contains(sent[0], "Authorization: ") {
			t.Errorf("sent %q", sent)
		}
	})
}

// streamsFrames answers with each event in a frame of AWS's.
func streamsFrames(events []string) mishap {
	return func(*http.Request) (*http.Response, error) {
		var body bytes.Buffer
		for _, event := range events {
			frame := eventstream.Message{Payload: []byte(`{"bytes":"` + base64.StdEncoding.EncodeToString([]byte(event)) + `"}`)}
			frame.Headers.Set(":message-type", eventstream.StringValue("event"))
			frame.Headers.Set(":event-type", eventstream.StringValue("chunk"))
			if err := eventstream.NewEncoder().Encode(&body, frame); err != nil {
				return nil, err
			}
		}
		header := http.Header{"Content-Type": {"application/vnd.amazon.eventstream"}}
		return &http.Response{StatusCode: http.StatusOK, Header: header, Body: io.NopCloser(&body)}, nil
	}
}

func TestBedrockStream(t *testing.T) {
	events := []string{
		`{"type":"message_start","message":{"usage":{"input_tokens":6}}}`,
		`{"type":"content_block_start","index":0,"content_block":{"type":"text","text":""}}`,
		`{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"` + answer + `"}}`,
		`{"type":"content_block_stop","index":0}`,
		`{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":5}}`,
		`{"type":"message_stop"}`,
	}
	for want, events := range map[string][]string{"answer": events, "interrupted": events[:2]} {
		wall, c := guard(t, connection{"https://provider.test", &http.Client{Transport: streamsFrames(events)}})
		var text strings.Builder
		s := c.bedrock().Messages.NewStreaming(t.Context(), bedrockParams)
		for s.Next() {
			text.WriteString(s.Current().Delta.Text)
		}
		_ = s.Close()
		if got := outcome(text.String(), s.Err()); got != want || wall.Stats().InFlight != 0 {
			t.Errorf("got %s, want %s: %v", got, want, s.Err())
		}
	}
}
