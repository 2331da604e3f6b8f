package textfile

import (
	"fmt"
	"io"
	"iter"
	"math"
	"os"

	"golang.org/x/text/encoding"
)

// File is an open file that is read more than once, each time from its start.
type File struct {
	Path     string
	file     *os.File
	info     os.FileInfo
	encoding encoding.Encoding
}

// Open opens a regular file in the given encoding. Nil means UTF-8.
func Open(path string, enc encoding.Encoding) (*File, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is a folder, a pipe or a device; give a file, since it is read more than once", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return &File{Path: path, file: file, info: info, encoding: enc}, nil
}

// Close closes the file.
func (f *File) Close() { _ = f.file.Close() } // nothing was written

// Is reports whether path names this file, under any name.
func (f *File) Is(path string) bool {
	info, err := os.Stat(path)
	return err == nil && os.SameFile(info, f.info)
}

// Bytes returns a reader of the file as it is stored.
func (f *File) Bytes() io.Reader { return io.NewSectionReader(f.file, 0, math.MaxInt64) }

// Lines is the package's [Lines] for this file.
func (f *File) Lines(limit int) iter.Seq2[Line, error] {
	return func(yield func(Line, error) bool) { scan(f.Path, f.Bytes(), f.encoding, limit)(yield) }
}

// Text returns a reader of the file as UTF-8, for a format that has no lines. The
// reader finds no faults: pass each piece that is used to check.
func (f *File) Text(limit int) (text io.Reader, check func(piece []byte) error) {
	text, converted := decode(f.Bytes(), f.encoding)
	return text, func(piece []byte) error { return checkText(piece, converted, limit) }
}
