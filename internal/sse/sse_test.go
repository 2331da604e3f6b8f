package sse_test

import (
	"bufio"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/seawall-go/seawall/internal/sse"
)

// read returns each event's data, with "!" before an error and "…" after a cut.
func read(r io.Reader, limit int) (all []string, err error) {
	events := sse.NewReader(bufio.NewReaderSize(r, 16), limit)
	for {
		e, err := events.Next()
		if err != nil {
			return all, err
		}
		s := string(e.Data)
		if e.Error {
			s = "!" + s
		}
		if e.Unterminated {
			s += "…"
		}
		all = append(all, s)
	}
}

var framings = map[string][]string{
	"":                                    nil,
	"data: a\n\ndata:b\n\n":               {"a", "b"},
	"data: a\r\n\r\ndata: b\r\rdata: c":   {"a", "b", "c…"},
	"\ufeffdata: a\n\n":                   {"a"},
	"data: a\ndata: b\n\n":                {"a\nb"},
	": c\nid: 1\nretry: 5\nfoo\n\ndata\n": nil,
	"event: message\ndata: a: b\n\n":      {"a: b"},
	"event: ping\ndata: 1\n\ndata: a\n\n": {"a"},
	"event: error\ndata: a\n\ndata: b\n":  {"!a", "b…"},
	"event: error\n\n":                    {"!"},
	"error: {}\n\n":                       {"!{}"},
	"data: {}\nerror: {}\ndata: [DONE]":   {"{}", "!{}", "[DONE]…"},
	"data: {\"a\":\ndata: {}}\n\n":        {"{\"a\":\n{}}"},
	"{}\n{\n\"a\": 1\n}\n\nfoo\n\n":       {"{}", "{\n\"a\": 1\n}"},
}

func TestFraming(t *testing.T) {
	for in, want := range framings {
		if got, err := read(strings.NewReader(in), 100); !slices.Equal(got, want) || !errors.Is(err, io.EOF) {
			t.Errorf("%q: got %q, %v, want %q", in, got, err, want)
		}
	}
}

func TestABrokenConnectionIsNotAnEnd(t *testing.T) {
	got, err := read(io.MultiReader(strings.NewReader("data: a\n\ndata: b"), iotest.ErrReader(io.ErrUnexpectedEOF)), 100)
	if !slices.Equal(got, []string{"a"}) || !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("%q, %v", got, err)
	}
}

func TestAnEventDoesNotWaitForTheNext(t *testing.T) {
	for _, in := range []string{"data: a\n\n", "data: a\r\r", "data: a\r\n\r"} {
		if got, _ := read(io.MultiReader(strings.NewReader(in), iotest.ErrReader(io.ErrNoProgress)), 100); len(got) != 1 {
			t.Errorf("%q: %q", in, got)
		}
	}
}

type endless byte

func (b endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = byte(b)
	}
	return len(p), nil
}

func TestLimit(t *testing.T) {
	if got, _ := read(strings.NewReader("data: 12345\n\n"), 5); len(got) != 1 {
		t.Errorf("at the limit: %q", got)
	}
	for _, r := range []io.Reader{strings.NewReader("data: 123456\n\n"), strings.NewReader("data: 123\ndata: 456"), endless('x')} {
		if _, err := read(r, 5); !errors.Is(err, sse.ErrTooLarge) {
			t.Errorf("past the limit: %v", err)
		}
	}
}

// The events depend neither on how the bytes arrive nor on the line endings.
func FuzzReader(f *testing.F) {
	for in := range framings {
		f.Add(in, uint8(255))
		f.Add(in, uint8(3))
	}
	f.Fuzz(func(t *testing.T, in string, limit uint8) {
		want, wantErr := read(strings.NewReader(in), int(limit))
		for _, data := range want {
			if len(data) > int(limit)+len("!…") {
				t.Fatalf("%q passes the limit of %d", data, limit)
			}
		}
		lf := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(in)
		for _, r := range []io.Reader{
			iotest.OneByteReader(strings.NewReader(in)),
			iotest.DataErrReader(strings.NewReader(lf)),
			iotest.HalfReader(strings.NewReader(strings.ReplaceAll(lf, "\n", "\r\n"))),
		} {
			if got, err := read(r, int(limit)); !slices.Equal(got, want) || !errors.Is(err, wantErr) {
				t.Fatalf("got %q, %v, want %q, %v", got, err, want, wantErr)
			}
		}
	})
}
