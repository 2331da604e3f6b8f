package rag

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"go.yaml.in/yaml/v3"

	"github.com/seawall-go/seawall/rag/internal/blocks"
	"github.com/seawall-go/seawall/rag/internal/ingest"
)

const frontPrefix = "front"

var errLargeFrontMatter = errors.New("it is over 64 KiB; keep only what conditions and sources need")

// readFrontMatter returns the title and the fields of the front matter that content
// starts with, if any. With an error there may still be a title.
func readFrontMatter(content string) (title string, metadata map[string]string, err error) {
	source, _ := blocks.FrontMatter(content)
	if source == "" {
		return "", nil, nil
	}
	metadata, err = parseFrontMatter(source)
	if err != nil {
		return ingest.TitleField(source), nil, err
	}
	return strings.TrimSpace(metadata[frontPrefix+".title"]), metadata, nil
}

func parseFrontMatter(source string) (map[string]string, error) {
	if len(source) > ingest.MaxMetadata {
		return nil, errLargeFrontMatter
	}
	// Decoding into values refuses repeated keys and aliases that never end. The
	// nodes keep each value as it is written, such as the version 1.10.
	var root yaml.Node
	err := yaml.Unmarshal([]byte("\n"+source), &root) // so that errors count the line of dashes
	if err == nil {
		err = root.Decode(new(map[string]any))
	}
	if err != nil {
		return nil, fmt.Errorf("%w; make it valid YAML, with quotes around any value that has a colon", err)
	}
	f := frontFields{metadata: make(map[string]string)}
	f.add(frontPrefix, f.value(root.Content[0]))
	if f.size > ingest.MaxMetadata {
		return nil, errLargeFrontMatter
	}
	return f.metadata, nil
}

// frontFields flattens YAML into metadata. It stops once size is over the limit,
// since aliases can repeat a value many times.
type frontFields struct {
	metadata map[string]string
	size     int // of metadata
	read     int // bytes of YAML values so far
}

// value returns n as nil, a string, a []any or a map[string]any.
func (f *frontFields) value(n *yaml.Node) any {
	f.read += len(n.Value)
	switch {
	case f.read > 2*ingest.MaxMetadata:
		f.size = f.read
		return nil
	case n.Kind == yaml.AliasNode:
		return f.value(n.Alias)
	case n.Kind == yaml.SequenceNode:
		list := make([]any, len(n.Content))
		for i, member := range n.Content {
			list[i] = f.value(member)
		}
		return list
	case n.Kind == yaml.MappingNode:
		fields := make(map[string]any)
		for i := 0; i+1 < len(n.Content); i += 2 {
			fields[storable(n.Content[i].Value)] = f.value(n.Content[i+1])
		}
		return fields
	case n.Tag == "!!null":
		return nil
	case n.Tag == "!!bool": // True and TRUE as well
		value, _ := strconv.ParseBool(n.Value)
		return strconv.FormatBool(value)
	}
	return storable(n.Value)
}

// storable drops NUL, which YAML can write as an escape.
func storable(s string) string { return strings.ReplaceAll(s, "\x00", "") }

// add stores a value under key: a list as JSON, and each field of a map under a
// longer key.
func (f *frontFields) add(key string, value any) {
	if f.size > ingest.MaxMetadata {
		return
	}
	switch value := value.(type) {
	case map[string]any:
		for name, inner := range value {
			f.add(key+"."+name, inner)
		}
	case []any:
		list, _ := json.Marshal(value, json.Deterministic(true)) // it holds only valid text
		f.add(key, string(list))
	case string:
		f.metadata[key] = value
		f.size += len(key) + len(value)
	}
}
