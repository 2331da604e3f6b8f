package fallback

import (
	"encoding/json"
	"reflect"
	"slices"

	"github.com/seawall-go/seawall"
)

// copyRequest returns a request that shares nothing with r that a caller could
// change. A merged call goes on after the caller who began it has r back, and an
// edit is for one step alone.
func copyRequest(r seawall.ChatRequest) seawall.ChatRequest {
	r.Messages = copyEach(r.Messages, copyMessage)
	r.Temperature = copyOf(r.Temperature)
	r.TopP = copyOf(r.TopP)
	r.PresencePenalty = copyOf(r.PresencePenalty)
	r.FrequencyPenalty = copyOf(r.FrequencyPenalty)
	r.Seed = copyOf(r.Seed)
	r.ParallelToolCalls = copyOf(r.ParallelToolCalls)
	r.Stop = slices.Clone(r.Stop)
	r.Tools = copyEach(r.Tools, func(t seawall.Tool) seawall.Tool {
		t.Parameters = copyJSON(t.Parameters)
		return t
	})
	r.ResponseFormat = copyOf(r.ResponseFormat)
	if r.ResponseFormat != nil {
		r.ResponseFormat.Schema = copyJSON(r.ResponseFormat.Schema)
	}
	r.Extra = copyObject(r.Extra)
	r.Options.Header = r.Options.Header.Clone()
	return r
}

func copyMessage(m seawall.Message) seawall.Message {
	m.ToolCalls = slices.Clone(m.ToolCalls)
	m.Parts = copyEach(m.Parts, func(p seawall.Part) seawall.Part {
		p.Raw = slices.Clone(p.Raw)
		return p
	})
	return m
}

// copyJSON returns a value that is sent as v would be.
func copyJSON(v any) any {
	switch v := v.(type) {
	case map[string]any:
		return copyObject(v)
	case []any:
		return copyEach(v, copyJSON)
	case []byte:
		return slices.Clone(v)
	}
	switch value := reflect.Indirect(reflect.ValueOf(v)); value.Kind() {
	case reflect.Invalid:
		return v
	case reflect.Struct, reflect.Map, reflect.Slice, reflect.Array, reflect.Pointer, reflect.Interface:
		text, err := json.Marshal(v)
		if err != nil {
			return v // it cannot be sent, and the client will say so
		}
		return json.RawMessage(text)
	default:
		if reflect.TypeOf(v).Kind() != reflect.Pointer {
			return v
		}
		p := reflect.New(value.Type()) // it stays a number for the token estimate
		p.Elem().Set(value)
		return p.Interface()
	}
}

func copyObject(m map[string]any) map[string]any {
	if m == nil {
		return nil
	}
	out := make(map[string]any, len(m))
	for name, v := range m {
		out[name] = copyJSON(v)
	}
	return out
}

func copyResponse(r *seawall.ChatResponse) *seawall.ChatResponse {
	r = copyOf(r)
	r.Raw = slices.Clone(r.Raw)
	r.Choices = copyEach(r.Choices, func(c seawall.Choice) seawall.Choice {
		c.Message = copyMessage(c.Message)
		return c
	})
	return r
}

func copyChunk(c seawall.Chunk) seawall.Chunk {
	c.ToolCalls = slices.Clone(c.ToolCalls)
	c.Raw = slices.Clone(c.Raw)
	c.Usage = copyOf(c.Usage)
	c.Meta = copyOf(c.Meta)
	return c
}

func copyOf[T any](p *T) *T {
	if p == nil {
		return nil
	}
	return new(*p)
}

func copyEach[T any](s []T, copyOne func(T) T) []T {
	s = slices.Clone(s)
	for i := range s {
		s[i] = copyOne(s[i])
	}
	return s
}
