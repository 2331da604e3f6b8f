package textfile_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"pgregory.net/rapid"

	"github.com/seawall-go/seawall/internal/textfile"
)

var utf16le = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)

func encode(t rapid.TB, e encoding.Encoding, s string) string {
	t.Helper()
	out, err := e.NewEncoder().String(s)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func scan(r io.Reader, limit int) ([]string, error) {
	var lines []string
	for line, err := range textfile.Scan("in.txt", r, limit) {
		if err != nil {
			return lines, err
		}
		lines = append(lines, string(line.Text))
		if line.Number != len(lines) {
			return nil, fmt.Errorf("line %d is numbered %d", len(lines), line.Number)
		}
	}
	return lines, nil
}

func TestEveryWayOfSavingReadsAlike(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := append(rapid.SliceOf(rapid.StringOf(rapid.RuneFrom([]rune("a é海😀\t\u2028")))).Draw(t, "lines"), "end")
		eol := rapid.SampledFrom([]string{"\n", "\r\n", "\r"}).Draw(t, "eol")
		text := strings.Join(want, eol) + rapid.SampledFrom([]string{"", eol}).Draw(t, "last")
		e := rapid.SampledFrom([]encoding.Encoding{
			unicode.UTF8, unicode.UTF8BOM, utf16le, unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
		}).Draw(t, "encoding")
		var r io.Reader = strings.NewReader(encode(t, e, text))
		if rapid.Bool().Draw(t, "slowly") {
			r = iotest.OneByteReader(r)
		}
		if got, err := scan(r, 1<<20); err != nil || !slices.Equal(got, want) {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}

func TestEdges(t *testing.T) {
	long := strings.Repeat("海", 2<<20)
	for name, c := range map[string]struct {
		text string
		want []string
	}{
		"empty":                {"", nil},
		"only a mark":          {"\ufeff", nil},
		"joined files":         {"\ufeffa\n\ufeffb\n", []string{"a", "b"}},
		"a real U+FFFD":        {"a\ufffd\n", []string{"a\ufffd"}},
		"lines at their limit": {long + "\r\n" + long, []string{long, long}},
	} {
		if got, err := scan(strings.NewReader(c.text), len(long)); err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%s: got %.20q, %v", name, got, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	for name, c := range map[string]struct {
		text string
		line int
		want error
	}{
		"GBK":             {encode(t, simplifiedchinese.GBK, "ok\n\n你好\n"), 3, textfile.ErrEncoding},
		"Windows-1252":    {encode(t, charmap.Windows1252, "ok\ncafé"), 2, textfile.ErrEncoding},
		"bad after mark":  {"\ufeffok\n\xff\n", 2, textfile.ErrEncoding},
		"cut UTF-16":      {encode(t, utf16le, "ok\nno") + "x", 2, textfile.ErrEncoding},
		"lone surrogate":  {encode(t, utf16le, "ok\n") + "\x00\xd8a\x00", 2, textfile.ErrEncoding},
		"unmarked UTF-16": {encode(t, utf16le, "ok\n")[2:], 1, textfile.ErrBinary},
		"UTF-32":          {encode(t, utf32.UTF32(utf32.LittleEndian, utf32.UseBOM), "ok\n"), 1, textfile.ErrBinary},
		"zip":             {"PK\x03\x04\x14\x00\x06\x00", 1, textfile.ErrBinary},
		"one byte over":   {"ok\n" + strings.Repeat("x", 21) + "\n", 2, textfile.ErrTooLong},
		"far over":        {"ok\n" + strings.Repeat("x", 9000), 2, textfile.ErrTooLong},
	} {
		_, err := scan(strings.NewReader(c.text), 20)
		if !errors.Is(err, c.want) || !strings.HasPrefix(err.Error(), fmt.Sprintf("in.txt: line %d: ", c.line)) {
			t.Errorf("%s: got %v, want %v on line %d", name, err, c.want, c.line)
		}
	}
}

func TestFailedReadYieldsNoHalfLine(t *testing.T) {
	got, err := scan(io.MultiReader(strings.NewReader("whole\nhal"), iotest.ErrReader(fs.ErrClosed)), 100)
	if !errors.Is(err, fs.ErrClosed) || !slices.Equal(got, []string{"whole"}) {
		t.Fatalf("got %q, %v", got, err)
	}
}

func TestRead(t *testing.T) {
	path := filepath.Join(t.TempDir(), "faq.md")
	if _, err := textfile.Read(path, 100); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("missing file: %v", err)
	}
	if err := os.WriteFile(path, []byte(encode(t, utf16le, "# 退货\r\n\r\nok")), 0o600); err != nil {
		t.Fatal(err)
	}
	if got, err := textfile.Read(path, 100); err != nil || got != "# 退货\n\nok\n" {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := textfile.Read(path, 10); !errors.Is(err, textfile.ErrTooLong) {
		t.Errorf("over the limit: %v", err)
	}
}

func ExampleScan() {
	for line, err := range textfile.Scan("in.txt", strings.NewReader("\ufeffone\r\ncaf\xe9"), 1<<20) {
		if err != nil {
			fmt.Println(errors.Is(err, textfile.ErrEncoding))
			break
		}
		fmt.Printf("%d %s\n", line.Number, line.Text)
	}
	// Output:
	// 1 one
	// true
}
