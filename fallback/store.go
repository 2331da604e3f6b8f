package fallback

import (
	"container/list"
	"reflect"
	"sync"
	"time"

	"github.com/seawall-go/seawall"
)

// entryOverhead is what an entry takes beside its answer: itself, its list element
// and its place in the map.
const entryOverhead = 256

// store holds the last good answer to each request. Every good call replaces its
// entry, so the oldest entry is both the least used and the first to expire.
type store struct {
	maxBytes int
	maxAge   time.Duration

	mu    sync.Mutex
	byKey map[digest]*list.Element
	byAge list.List // of *entry, oldest first
	bytes int
}

type entry struct {
	key    digest
	resp   *seawall.ChatResponse
	stored time.Time
	bytes  int
}

func newStore(maxBytes int, maxAge time.Duration) *store {
	return &store{maxBytes: maxBytes, maxAge: maxAge, byKey: map[digest]*list.Element{}}
}

// get returns an answer that must not be changed, or nil.
func (s *store) get(key digest) *seawall.ChatResponse {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.trim()
	if e := s.byKey[key]; e != nil {
		return e.Value.(*entry).resp
	}
	return nil
}

func (s *store) put(key digest, resp *seawall.ChatResponse) {
	bytes := entryOverhead + footprint(reflect.ValueOf(resp))
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.byKey[key]; e != nil {
		s.remove(e)
	}
	if s.fits(bytes) { // otherwise it would push out all the others, and then itself
		s.byKey[key] = s.byAge.PushBack(&entry{key, resp, time.Now(), bytes})
		s.bytes += bytes
	}
	s.trim()
}

func (s *store) fits(bytes int) bool { return s.maxBytes == seawall.Off || bytes <= s.maxBytes }

func (s *store) trim() {
	for e := s.byAge.Front(); e != nil; e = s.byAge.Front() {
		if s.fits(s.bytes) && (s.maxAge == seawall.Off || time.Since(e.Value.(*entry).stored) <= s.maxAge) {
			return
		}
		s.remove(e)
	}
}

func (s *store) remove(e *list.Element) {
	gone := s.byAge.Remove(e).(*entry)
	delete(s.byKey, gone.key)
	s.bytes -= gone.bytes
}

// footprint returns the bytes that v refers to. It takes reflection to see what a
// message keeps privately for its provider, which can be the larger part.
// Interfaces are not followed, so there is no cycle.
func footprint(v reflect.Value) (bytes int) {
	switch v.Kind() {
	case reflect.String:
		return v.Len()
	case reflect.Pointer:
		if !v.IsNil() {
			return int(v.Type().Elem().Size()) + footprint(v.Elem())
		}
	case reflect.Struct:
		for i := range v.NumField() {
			bytes += footprint(v.Field(i))
		}
	case reflect.Slice:
		bytes = v.Cap() * int(v.Type().Elem().Size())
		for i := 0; v.Type().Elem().Kind() != reflect.Uint8 && i < v.Len(); i++ {
			bytes += footprint(v.Index(i))
		}
	case reflect.Map:
		for key, value := range v.Seq2() {
			bytes += int(key.Type().Size()+value.Type().Size()) + footprint(key) + footprint(value)
		}
	default:
	}
	return bytes
}
