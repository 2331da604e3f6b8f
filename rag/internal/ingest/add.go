package ingest

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

const (
	// groupSize is about how many passages are embedded and stored together,
	// and so how much paid work a failure can lose.
	groupSize = 512

	// passageBytes is a typical passage's length, for sizing a group before splitting.
	passageBytes = 1000

	// maxNamed is how many refused documents an error names.
	maxNamed = 100
)

// A Store is where [Options.Add] keeps documents.
type Store interface {
	// Version1 reports whether the store can hold only passages of version 1.
	Version1() bool
	// Digests returns the digest of each of these documents, or "" if it is not there.
	Digests(ctx context.Context, ids []string) ([]string, error)
	// Load returns those of the documents that are there.
	Load(ctx context.Context, ids []string) (map[string]Document, error)
	// Write replaces each of docs atomically. Their new vectors, if any, are in space.
	Write(ctx context.Context, docs []Document, space Space) error
}

// Add checks all of sources, then splits, embeds and stores those that have
// changed, a few hundred passages at a time. Of those that share an ID only the
// last is kept.
func (o Options) Add(ctx context.Context, store Store, sources []Source) error {
	sources, err := distinct(sources)
	if err != nil {
		return err
	}
	var refusals []refusal
	for chunk := range slices.Chunk(sources, groupSize) {
		digests, err := store.Digests(ctx, idsOf(chunk))
		if err != nil {
			return err
		}
		var changed []Source
		for i, s := range chunk {
			if !o.unchanged(s, digests[i], store.Version1()) {
				changed = append(changed, s)
			}
		}
		for len(changed) > 0 {
			n := groupLength(changed)
			refused, err := o.addGroup(ctx, store, changed[:n])
			if err != nil {
				return err
			}
			refusals = append(refusals, refused...)
			changed = changed[n:]
		}
	}
	return refusalError(refusals)
}

// distinct checks sources, and drops each that a later one replaces.
func distinct(sources []Source) ([]Source, error) {
	last := make(map[string]int, len(sources))
	for i, s := range sources {
		if fault := Check(s); fault != "" {
			return nil, fmt.Errorf("%w: document %d (ID %.60q) %s", ErrInvalid, i+1, s.ID, fault)
		}
		last[s.ID] = i
	}
	kept := sources[:0]
	for i, s := range sources {
		if last[s.ID] == i {
			kept = append(kept, s)
		}
	}
	return kept, nil
}

func idsOf(sources []Source) []string {
	ids := make([]string, len(sources))
	for i, s := range sources {
		ids[i] = s.ID
	}
	return ids
}

func groupLength(sources []Source) int {
	passages := 0
	for i, s := range sources {
		passages += 1 + len(s.Text)/passageBytes
		if passages >= groupSize {
			return i + 1
		}
	}
	return len(sources)
}

// unchanged reports whether the document that has this digest was made from s.
func (o Options) unchanged(s Source, stored string, version1 bool) bool {
	if len(stored) == sha256.Size { // of version 1; later ones are longer
		return (version1 || !o.Resplit) && stored == o.splitV1(s).Digest
	}
	return stored != "" && stored == o.digest(s)
}

// digest identifies everything that decides what is stored for s.
func (o Options) digest(s Source) string {
	h := sha256.New()
	var buffer [512]byte
	write := func(field string) {
		h.Write(binary.AppendUvarint(buffer[:0], uint64(len(field))))
		for field != "" { // in pieces, since a conversion would copy all of it
			n := copy(buffer[:], field)
			h.Write(buffer[:n])
			field = field[n:]
		}
	}
	write(strconv.Itoa(o.PassageTokens))
	write(s.Title)
	write(string(s.File.Format))
	if s.fromFile() {
		write(s.File.Content)
	} else {
		write(s.Text)
	}
	if len(s.Metadata) > 0 {
		for _, key := range slices.Sorted(maps.Keys(s.Metadata)) {
			write(key)
			write(s.Metadata[key])
		}
	}
	return string(h.Sum(append(buffer[:0], "v2"...)))
}

func (o Options) addGroup(ctx context.Context, store Store, group []Source) (refusals []refusal, err error) {
	old, err := store.Load(ctx, idsOf(group))
	if err != nil {
		return nil, err
	}
	docs := make([]Document, len(group))
	for i, s := range group {
		docs[i] = o.document(s, old[s.ID], store.Version1())
	}
	var space Space
	if o.Embedder != nil {
		space, refusals, err = o.embedAll(ctx, docs, old)
		if err != nil {
			return nil, err
		}
	}
	return refusals, store.Write(ctx, docs, space)
}

// document returns what to store for s in place of old.
func (o Options) document(s Source, old Document, version1 bool) Document {
	if version1 || !o.Resplit {
		if doc, ok := o.keepV1(s, old); ok {
			return doc
		}
	}
	if version1 {
		return o.splitV1(s)
	}
	doc := s.bare()
	doc.Passages = o.Split(s)
	doc.Digest = o.digest(s)
	return doc
}

func refusalError(refusals []refusal) error {
	if len(refusals) == 0 {
		return nil
	}
	var names []string
	for _, r := range refusals[:min(len(refusals), maxNamed)] {
		name := strconv.Quote(r.id)
		if r.line > 0 {
			name += fmt.Sprintf(" (line %d)", r.line)
		}
		names = append(names, name)
	}
	if more := len(refusals) - maxNamed; more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return fmt.Errorf("%w: the embedder refused a passage of %s, which only keywords will find; all else is indexed. "+
		"If it is too long, lower IndexOptions.PassageTokens: %w", ErrPartial, strings.Join(names, ", "), refusals[0].cause)
}
