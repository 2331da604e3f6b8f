package batchfile

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"iter"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/seawall-go/seawall/internal/textfile"
)

const (
	maxLine   = 64 << 20
	maxFaults = 10 // reported at once
	maxNotes  = 10
)

// input is the file of prompts, which is read once to check it and again to send it.
type input struct {
	path    string
	file    *os.File
	info    os.FileInfo
	text    bool // one prompt a line
	options *Options
	remarks []string
}

func openInput(path string, o *Options) (*input, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is a folder, a pipe or a device; give a file, since it is read more than once", path)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return &input{path: path, file: f, info: info, text: strings.EqualFold(filepath.Ext(path), ".txt"), options: o}, nil
}

func (in *input) close() { _ = in.file.Close() } // nothing was written

func (in *input) differsFrom(outputs ...string) error {
	for _, path := range outputs {
		if info, err := os.Stat(path); err == nil && os.SameFile(info, in.info) {
			return fmt.Errorf("%s is the input, and would be written to; choose another output", path)
		}
	}
	return nil
}

// rows yields the rows from the start. It goes on after a faulty line, unless that
// shows the whole file to be of another format.
func (in *input) rows() iter.Seq2[row, error] {
	return func(yield func(row, error) bool) {
		n := 0
		for line, err := range textfile.Scan(in.path, io.NewSectionReader(in.file, 0, math.MaxInt64), maxLine) {
			if err != nil {
				yield(row{}, err)
				return
			}
			text := bytes.TrimSpace(line.Text)
			if len(text) == 0 {
				continue
			}
			if n++; n == 1 {
				if err := in.checkFormat(text); err != nil {
					yield(row{}, in.fault(line.Number, err))
					return
				}
			}
			r, err := in.parse(text, n)
			if r.line = line.Number; err != nil {
				err = in.fault(line.Number, err)
			}
			if !yield(r, err) {
				return
			}
		}
	}
}

func (in *input) fault(line int, err error) error {
	return &textfile.Error{Path: in.path, Line: line, Err: err}
}

const toJSONLines = `write one object a line, as {"id": 1, "prompt": "..."}`

var (
	arrayStart  = regexp.MustCompile(`^\[\s*($|\{|".*"\s*[,\]]$)`)
	tableHeader = regexp.MustCompile(`(?i)^("?[\pL_ ]{0,20}"?[,;\t])+"?(prompt|messages)"?([,;\t]|$)|^"?(id|custom_id|prompt)"?[,;\t]"?[\pL_]*"?([,;\t]|$)`)
)

// checkFormat looks at the first row for signs of another format.
func (in *input) checkFormat(first []byte) error {
	ext := strings.ToLower(filepath.Ext(in.path))
	switch object := first[0] == '{'; {
	case arrayStart.Match(first) || !in.text && first[0] == '[':
		return fmt.Errorf("this is a JSON array, not JSON Lines; %s (jq -c '.[]' converts an array of objects)", toJSONLines)
	case string(first) == "{":
		return fmt.Errorf("this is JSON spread over several lines, not JSON Lines; %s (jq -c . converts it)", toJSONLines)
	case !object && (ext == ".csv" || ext == ".tsv" || tableHeader.Match(first)):
		return fmt.Errorf("this is a table (CSV or TSV), not JSON Lines; %s, or save the prompts alone in a .txt file", toJSONLines)
	case !object && !in.text:
		return fmt.Errorf("this is not JSON Lines; %s, or if each line is a prompt, end the file's name in .txt", toJSONLines)
	case object && in.text:
		var fields map[string]jsontext.Value
		if json.Unmarshal(first, &fields) == nil && (fields["prompt"] != nil || fields["messages"] != nil || fields["body"] != nil) {
			return errors.New("this is JSON Lines, but in a .txt file each line is sent as it is; end the file's name in .jsonl")
		}
	}
	return nil
}

// check reads the whole file, and returns its index or its faults.
func (in *input) check(ctx context.Context) (*index, error) {
	x := &index{seed: maphash.MakeSeed()}
	var faults []error
	for r, err := range in.rows() {
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case err != nil && len(faults) == maxFaults:
			return nil, errors.Join(append(faults, errors.New("and more after these"))...)
		case err != nil:
			faults = append(faults, err)
		case len(x.entries) == maxRows:
			return nil, in.fault(r.line, fmt.Errorf("the file has over %d rows; split it", maxRows))
		default:
			x.entries = append(x.entries, entry{x.key(r.id), r.sum, uint32(r.line), in.shardState(r.id)})
		}
	}
	if first, again, n := x.sort(); n > 0 {
		faults = append(faults, in.fault(int(again.line), fmt.Errorf(
			"duplicate id %.80q, first used on line %d (%d duplicates in all); give each row its own id, or leave the ids out",
			in.idAt(int(again.line)), first.line, n)))
	}
	if len(faults) == 0 && len(x.entries) == 0 {
		return nil, fmt.Errorf("%s is empty; put one prompt on each line", in.path)
	}
	return x, errors.Join(faults...)
}

func (in *input) idAt(line int) string {
	for r := range in.rows() {
		if r.line == line {
			return r.id
		}
	}
	return ""
}

// shardState goes by the id, so that a row keeps its shard when others are removed.
// Outputs depend on this hash: it must never change.
func (in *input) shardState(id string) state {
	if o := in.options; o.Shards > 1 {
		if sum := sha256.Sum256([]byte(id)); binary.BigEndian.Uint64(sum[:])%uint64(o.Shards) != uint64(o.Shard) {
			return otherShard
		}
	}
	return pending
}

// remark records something that is no fault but may be a surprise.
func (in *input) remark(text string) {
	if len(in.remarks) < maxNotes && !slices.Contains(in.remarks, text) {
		in.remarks = append(in.remarks, text)
	}
}

func (in *input) notes() []string { return slices.Sorted(slices.Values(in.remarks)) }
