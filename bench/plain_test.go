package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"time"
)

const plainName = "plain retry"

// plainRetry is the baseline that seawall must never fall below: three attempts
// with seawall's backoff, Retry-After, a ten-minute timeout for each, and nothing
// else. Like seawall, it does not repeat a stream that has delivered text.
type plainRetry struct {
	url  string
	http *http.Client
}

func newPlainRetry(s settings) (client, error) {
	return plainRetry{s.url + "/chat/completions", s.httpClient()}, nil
}

// A statusError is a reply other than 200.
type statusError struct {
	code int
	wait time.Duration
}

func (e statusError) Error() string { return fmt.Sprint("status ", e.code) }

// errDelivered marks a failure after which a retry would repeat text.
var errDelivered = errors.New("after text was delivered")

func (c plainRetry) retry(ctx context.Context, request bareRequest, read func(io.Reader) error) error {
	const attempts = 3
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	backoff := time.Second
	for attempt := 1; ; attempt++ {
		err := c.attempt(ctx, body, read)
		refused, _ := errors.AsType[statusError](err)
		mayPass := refused.code == 0 || refused.code == http.StatusTooManyRequests || refused.code >= http.StatusInternalServerError
		if err == nil || !mayPass || attempt == attempts || errors.Is(err, errDelivered) {
			return err
		}
		select {
		case <-time.After(max(backoff/2+rand.N(backoff/2), refused.wait)):
		case <-ctx.Done():
			return ctx.Err()
		}
		backoff *= 2
	}
}

func (c plainRetry) attempt(ctx context.Context, body []byte, read func(io.Reader) error) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return statusError{resp.StatusCode, retryAfter(resp.Header)}
	}
	return read(resp.Body)
}

type plainReply struct {
	ID      string
	Choices []struct{ Message, Delta bareMessage }
}

func (c plainRetry) chat(ctx context.Context, prompt string, maxTokens int) (id, text string, err error) {
	var reply plainReply
	request := bareRequest{Model: modelOf(ctx), Messages: []bareMessage{{Role: "user", Content: prompt}}, MaxTokens: maxTokens}
	err = c.retry(ctx, request, func(body io.Reader) error { return json.NewDecoder(body).Decode(&reply) })
	if err != nil {
		return "", "", err
	}
	return reply.ID, reply.Choices[0].Message.Content, nil
}

func (c plainRetry) stream(ctx context.Context, prompt string, each func(string)) error {
	request := bareRequest{Model: modelOf(ctx), Messages: []bareMessage{{Role: "user", Content: prompt}}, Stream: true}
	return c.retry(ctx, request, func(body io.Reader) error {
		delivered := false
		err := readEvents(body, func(text string) {
			delivered = delivered || text != ""
			each(text)
		})
		if err != nil && delivered {
			return fmt.Errorf("%w: %w", errDelivered, err)
		}
		return err
	})
}

func readEvents(body io.Reader, each func(string)) error {
	lines := bufio.NewScanner(body)
	var last []byte
	var chunk plainReply
	for lines.Scan() {
		data, ok := bytes.CutPrefix(lines.Bytes(), []byte("data: "))
		if !ok {
			continue
		}
		if string(data) == "[DONE]" {
			return nil
		}
		if !bytes.Equal(data, last) { // filler repeats, and decoding it would be most of a run's time
			last = append(last[:0], data...)
			chunk = plainReply{}
			if err := json.Unmarshal(data, &chunk); err != nil {
				return err
			}
		}
		for _, choice := range chunk.Choices {
			each(choice.Delta.Content)
		}
	}
	return errors.Join(lines.Err(), io.ErrUnexpectedEOF)
}

func (c plainRetry) close() { c.http.CloseIdleConnections() }
