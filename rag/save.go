package rag

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"math"
	"os"
	"slices"

	"github.com/seawall-go/seawall/internal/atomicfile"
	"github.com/seawall-go/seawall/rag/internal/ingest"
	"github.com/seawall-go/seawall/rag/internal/terms"
)

// A saved index is, in version 2:
//
//	magic, version, model, dimensions, number of documents
//	each document: ID, title, digest*, number of metadata entries, each key and value, number of passages
//	  each passage: text, number of headings*, each heading*, anchor*, line*, then its vector as float32s
//	the CRC-32 (IEEE) of all the above
//
// Version 1 lacks what has a star. Numbers take four bytes, little-endian, and a
// string is its length, then its bytes. Terms are not stored, so the tokenizer can
// improve between releases.
const (
	fileMagic   = "seawall rag index\n"
	fileVersion = 2
)

// Save writes the index, as it is at the call, to the file at path. The file is
// replaced atomically: after a crash or an error it holds the old index or the
// new. A new file can be read only by its owner; an old one keeps its mode.
// Later releases can load it.
func (x *Index) Save(path string) error {
	x.saving.Lock()
	defer x.saving.Unlock()
	if err := atomicfile.Replace(path, 0o600, x.state.Load().encode); err != nil {
		return fmt.Errorf("rag: saving the index to %s: %w", path, err)
	}
	return nil
}

func (s *snapshot) encode(file io.Writer) error {
	sum := crc32.NewIEEE()
	w := bufio.NewWriterSize(io.MultiWriter(file, sum), 1<<16) // keeps the first error for Flush
	number := func(n int) { _, _ = w.Write(binary.LittleEndian.AppendUint32(w.AvailableBuffer(), uint32(n))) }
	text := func(t string) {
		number(len(t))
		_, _ = w.WriteString(t)
	}
	docs := slices.Collect(s.documents())

	_, _ = w.WriteString(fileMagic)
	number(fileVersion)
	text(s.space.Model)
	number(s.space.Dimensions)
	number(len(docs))
	for _, d := range docs {
		text(d.ID)
		text(d.Title)
		text(d.Digest)
		number(len(d.Metadata))
		for _, key := range slices.Sorted(maps.Keys(d.Metadata)) {
			text(key)
			text(d.Metadata[key])
		}
		number(len(d.Passages))
		for _, p := range d.Passages {
			text(p.Text)
			number(len(p.Headings))
			for _, heading := range p.Headings {
				text(heading)
			}
			text(p.Anchor)
			number(p.Line)
			_ = binary.Write(w, binary.LittleEndian, p.Vector)
		}
	}
	if err := w.Flush(); err != nil {
		return err
	}
	return binary.Write(file, binary.LittleEndian, sum.Sum32())
}

// LoadIndex reads an index that [Index.Save] wrote, without calling the embedder.
// A missing file is [os.ErrNotExist], a damaged one [ErrFormat], and one whose
// vectors do not suit o is [ErrMismatch].
func LoadIndex(path string, o IndexOptions) (*Index, error) {
	x, err := NewIndex(o)
	if err != nil {
		return nil, err
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("rag: loading the index: %w", err)
	}
	defer f.Close()
	docs, space, err := decode(f)
	if err != nil {
		return nil, err
	}
	if len(docs) == 0 {
		return x, nil // suits any model
	}
	if err := x.opts.Fits(space); err != nil {
		return nil, fmt.Errorf("%w (%s)", err, path)
	}
	x.state.Store(new(snapshot).next(space, nil, newSegment(docs, new(terms.Analyzer))))
	return x, nil
}

func decode(f *os.File) (docs []ingest.Document, space ingest.Space, err error) {
	info, err := f.Stat()
	if err != nil {
		return nil, space, fmt.Errorf("rag: loading the index: %w", err)
	}
	sum := crc32.NewIEEE()
	d := decoder{r: io.TeeReader(bufio.NewReaderSize(f, 1<<16), sum), left: info.Size()}
	if string(d.bytes(len(fileMagic))) != fileMagic && d.err == nil {
		return nil, space, fmt.Errorf("%w: %s is not a saved index; give a file that Index.Save wrote", ErrFormat, f.Name())
	}
	d.version = d.number()
	if d.version > fileVersion {
		return nil, space, fmt.Errorf("%w: %s has format version %d, and this release reads up to %d; upgrade seawall",
			ErrFormat, f.Name(), d.version, fileVersion)
	}
	space = ingest.Space{Model: d.text(), Dimensions: d.count()}
	seen := make(map[string]bool)
	for n := d.count(); n > 0 && d.ok(); n-- {
		doc := d.document(space.Dimensions)
		d.damaged = d.damaged || seen[doc.ID] || len(doc.Passages) == 0
		seen[doc.ID] = true
		docs = append(docs, doc)
	}
	want := sum.Sum32()
	got := d.number()
	switch {
	case d.err != nil:
		return nil, space, fmt.Errorf("rag: loading the index: %w", d.err)
	case d.damaged || got != want || d.left != 0:
		return nil, space, fmt.Errorf("%w: %s is damaged or cut short; restore it from a copy, or delete it and index the documents afresh",
			ErrFormat, f.Name())
	}
	return docs, space, nil
}

// A decoder returns zero values after its first failure. It believes no length
// beyond what is left of the file, so damage cannot make it allocate wildly.
type decoder struct {
	r       io.Reader
	version uint32
	left    int64
	buffer  []byte
	damaged bool
	err     error
}

func (d *decoder) ok() bool { return !d.damaged && d.err == nil }

// bytes returns the next n bytes, valid until the next call, or none.
func (d *decoder) bytes(n int) []byte {
	d.damaged = d.damaged || int64(n) > d.left
	if !d.ok() {
		return nil
	}
	d.left -= int64(n)
	d.buffer = slices.Grow(d.buffer[:0], n)[:n]
	_, d.err = io.ReadFull(d.r, d.buffer)
	if d.err != nil {
		return nil
	}
	return d.buffer
}

func (d *decoder) number() uint32 {
	if b := d.bytes(4); b != nil {
		return binary.LittleEndian.Uint32(b)
	}
	return 0
}

// count reads a number small enough to multiply by four in any int.
func (d *decoder) count() int {
	n := d.number()
	if n > math.MaxInt32/4 {
		d.damaged = true
		return 0
	}
	return int(n)
}

func (d *decoder) text() string { return string(d.bytes(d.count())) }

func (d *decoder) document(dimensions int) ingest.Document {
	doc := ingest.Document{ID: d.text(), Title: d.text()}
	if d.version >= 2 {
		doc.Digest = d.text()
	}
	for n := d.count(); n > 0 && d.ok(); n-- {
		if doc.Metadata == nil {
			doc.Metadata = make(map[string]string)
		}
		key := d.text()
		doc.Metadata[key] = d.text()
	}
	for n := d.count(); n > 0 && d.ok(); n-- {
		doc.Passages = append(doc.Passages, d.passage(dimensions))
	}
	if d.version < 2 {
		doc.Digest = ingest.DigestV1(doc)
	}
	return doc
}

func (d *decoder) passage(dimensions int) ingest.Passage {
	p := ingest.Passage{Text: d.text()}
	d.damaged = d.damaged || p.Text == ""
	if d.version >= 2 {
		for n := d.count(); n > 0 && d.ok(); n-- {
			p.Headings = append(p.Headings, d.text())
		}
		p.Anchor = d.text()
		p.Line = d.count()
	}
	if b := d.bytes(4 * dimensions); len(b) > 0 {
		p.Vector = make([]float32, dimensions)
		for i := range p.Vector {
			p.Vector[i] = math.Float32frombits(binary.LittleEndian.Uint32(b[4*i:]))
		}
	}
	return p
}
