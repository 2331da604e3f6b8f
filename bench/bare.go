package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
)

// bare is net/http and encoding/json with minimal structs and no defenses.
type bare struct {
	url  string
	http *http.Client
}

type bareMessage struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

type bareRequest struct {
	Model     string        `json:"model"`
	Messages  []bareMessage `json:"messages"`
	MaxTokens int           `json:"max_tokens,omitempty"`
	Stream    bool          `json:"stream,omitempty"`
}

func newBare(s settings) (client, error) {
	return bare{s.url + "/chat/completions", s.httpClient()}, nil
}

func (c bare) post(ctx context.Context, request any) (io.ReadCloser, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Authorization", "Bearer "+apiKey)
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusOK {
		_, err := io.Copy(io.Discard, resp.Body)
		return nil, errors.Join(errors.New(resp.Status), err, resp.Body.Close())
	}
	return resp.Body, nil
}

func (c bare) chat(ctx context.Context, prompt string, maxTokens int) (id, text string, err error) {
	return c.complete(ctx, bareRequest{model, []bareMessage{{"user", prompt}}, maxTokens, false})
}

func (c bare) complete(ctx context.Context, request any) (id, text string, err error) {
	body, err := c.post(ctx, request)
	if err != nil {
		return "", "", err
	}
	defer body.Close()
	var reply struct {
		ID      string `json:"id"`
		Choices []struct {
			Message bareMessage `json:"message"`
		} `json:"choices"`
	}
	if err := json.NewDecoder(body).Decode(&reply); err != nil {
		return "", "", err
	}
	return reply.ID, reply.Choices[0].Message.Content, nil
}

func (c bare) stream(ctx context.Context, prompt string, each func(string)) error {
	body, err := c.post(ctx, bareRequest{model, []bareMessage{{"user", prompt}}, 0, true})
	if err != nil {
		return err
	}
	defer body.Close()
	lines := bufio.NewScanner(body)
	for lines.Scan() {
		data, ok := bytes.CutPrefix(lines.Bytes(), []byte("data: "))
		if !ok || string(data) == "[DONE]" {
			continue
		}
		var chunk struct {
			Choices []struct {
				Delta bareMessage `json:"delta"`
			} `json:"choices"`
		}
		if err := json.Unmarshal(data, &chunk); err != nil {
			return err
		}
		for _, choice := range chunk.Choices {
			each(choice.Delta.Content)
		}
	}
	return lines.Err()
}

func (c bare) close() { c.http.CloseIdleConnections() }
