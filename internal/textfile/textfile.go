// Package textfile reads the text files that users bring: UTF-8, or UTF-16 with
// a byte-order mark, or an encoding that the user names, with any system's line
// endings. Anything else is refused with the line, the cause and the remedy; no
// byte is ever replaced.
package textfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The causes that an [Error] wraps.
var (
	ErrEncoding = errors.New("the text is not UTF-8")
	ErrBinary   = errors.New("this is not plain text")
	ErrTooLong  = errors.New("too long")
)

// Error is a fault in a file's content. Failures to open or read a file are
// returned as package os reports them.
type Error struct {
	Path string
	Line int // from 1
	Err  error
}

func (e *Error) Error() string { return fmt.Sprintf("%s: line %d: %v", e.Path, e.Line, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

// Line is one line of a file, blank or not.
type Line struct {
	Number int    // from 1
	Text   []byte // valid UTF-8 without the line ending; overwritten by the next line
}

// Read returns the file's text with "\n" after every line. It refuses text of
// more than limit bytes.
func Read(path string, limit int) (string, error) {
	var text strings.Builder
	for line, err := range Lines(path, limit) {
		if err != nil {
			return "", err
		}
		if text.Len()+len(line.Text) > limit {
			return "", &Error{path, line.Number, tooLong("file", limit)}
		}
		text.Write(line.Text)
		text.WriteByte('\n')
	}
	return text.String(), nil
}

// Lines opens the file when ranged over and yields its lines. It refuses a line
// of more than limit bytes. An error is the last element.
func Lines(path string, limit int) iter.Seq2[Line, error] {
	return func(yield func(Line, error) bool) {
		f, err := os.Open(path)
		if err != nil {
			yield(Line{}, err)
			return
		}
		defer f.Close()
		Scan(path, f, limit)(yield)
	}
}

// Scan is [Lines] for a file that is already open. The path is for errors.
func Scan(path string, r io.Reader, limit int) iter.Seq2[Line, error] {
	return scan(path, r, nil, limit)
}

// decode returns r as UTF-8. A byte-order mark overrides enc, and nil means UTF-8.
// converted says that damage shows as U+FFFD, and not as invalid UTF-8.
func decode(r io.Reader, enc encoding.Encoding) (text io.Reader, converted bool) {
	raw := bufio.NewReaderSize(r, 64<<10)
	mark, _ := raw.Peek(2)
	utf16 := string(mark) == "\xff\xfe" || string(mark) == "\xfe\xff"
	if enc == nil {
		return transform.NewReader(raw, unicode.BOMOverride(transform.Nop)), utf16
	}
	return transform.NewReader(raw, unicode.BOMOverride(enc.NewDecoder())), true
}

func scan(path string, r io.Reader, enc encoding.Encoding, limit int) iter.Seq2[Line, error] {
	return func(yield func(Line, error) bool) {
		src := &errorKeeper{r: r}
		decoded, converted := decode(src, enc)
		lines := bufio.NewScanner(decoded)
		lines.Buffer(nil, limit+len("\r\n"))
		lines.Split(splitLines())
		n := 1
		for ; lines.Scan() && src.err == nil; n++ {
			// Files joined with cat keep their marks.
			text := bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff"))
			if err := checkText(text, converted, limit); err != nil {
				yield(Line{}, &Error{path, n, err})
				return
			}
			if !yield(Line{n, text}, nil) {
				return
			}
		}
		switch {
		case src.err != nil:
			yield(Line{}, src.err)
		case lines.Err() != nil: // with the reader sound, only the length is left
			yield(Line{}, &Error{path, n, tooLong("line", limit)})
		}
	}
}

// errorKeeper notes a failed read, after which a Scanner would hand out half a
// line as if it were the last.
type errorKeeper struct {
	r   io.Reader
	err error
}

func (k *errorKeeper) Read(p []byte) (int, error) {
	n, err := k.r.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		k.err = err
	}
	return n, err
}

func checkText(text []byte, converted bool, limit int) error {
	switch {
	case len(text) > limit:
		return tooLong("line", limit)
	case bytes.IndexByte(text, 0) >= 0:
		return fmt.Errorf("%w: it has NUL bytes, like a spreadsheet (xlsx), an archive, or an encoding such as "+
			"UTF-32 or UTF-16 with no byte-order mark; save it as UTF-8 text", ErrBinary)
	case !utf8.Valid(text):
		return fmt.Errorf("%w: it is damaged or in another encoding, such as GBK or Windows-1252; "+
			"save the file as UTF-8, or convert it with iconv -f ENCODING -t UTF-8", ErrEncoding)
	case converted && bytes.Contains(text, []byte("\ufffd")):
		// Decoders report damage in no other way.
		return fmt.Errorf("%w: it is UTF-16, or the encoding that was named, with a damaged character; "+
			"check the encoding and this line, or save the file as UTF-8", ErrEncoding)
	}
	return nil
}

func tooLong(what string, limit int) error {
	return fmt.Errorf("%w: the %s is over the limit of %d bytes; split it", ErrTooLong, what, limit)
}

// splitLines ends a line at LF, CRLF or a lone CR. It remembers how far it has
// searched, because the decoder delivers a long line 4 KiB at a time.
func splitLines() bufio.SplitFunc {
	searched := 0
	return func(data []byte, atEOF bool) (int, []byte, error) {
		end := len(data)
		if i := bytes.IndexAny(data[searched:], "\r\n"); i >= 0 {
			end = searched + i
		}
		rest := data[end:]
		if !atEOF && (len(rest) == 0 || string(rest) == "\r") || len(data) == 0 {
			searched = end
			return 0, nil, nil
		}
		searched = 0
		if bytes.HasPrefix(rest, []byte("\r\n")) {
			return end + 2, data[:end], nil
		}
		return min(end+1, len(data)), data[:end], nil
	}
}
