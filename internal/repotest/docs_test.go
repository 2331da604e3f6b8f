package repotest_test

import (
	"fmt"
	"go/build"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// files returns the text of the repository's files with the extension, by their paths.
// Like the go command, it passes over hidden folders and testdata.
func files(t *testing.T, ext string) map[string]string {
	t.Helper()
	repo, all := os.DirFS(root), map[string]string{}
	err := fs.WalkDir(repo, ".", func(name string, d fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case d.IsDir() && name != "." && (d.Name()[0] == '.' || d.Name()[0] == '_' || d.Name() == "testdata"):
			return fs.SkipDir
		case path.Ext(name) != ext:
			return nil
		}
		data, err := fs.ReadFile(repo, name)
		all[name] = strings.ReplaceAll(string(data), "\r\n", "\n")
		return err
	})
	if err != nil || len(all) == 0 {
		t.Fatalf("%d %s files: %v", len(all), ext, err)
	}
	return all
}

// A page is a Markdown file, taken apart.
type page struct {
	prose  string         // all but the fenced blocks
	goCode map[int]string // by the line of the opening fence
}

var fence = regexp.MustCompile("^\\s*(`{3,}|~{3,})\\s*(\\w*)")

func parsePage(text string) page {
	p := page{goCode: map[int]string{}}
	var open []string
	start, number := 0, 0
	for line := range strings.Lines(text) {
		number++
		switch m := fence.FindStringSubmatch(line); {
		case open == nil && m != nil:
			open, start = m, number
		case open == nil:
			p.prose += line
		case m != nil && strings.HasPrefix(m[1], open[1]) && m[2] == "":
			open = nil
		case strings.EqualFold(open[2], "go") || strings.EqualFold(open[2], "golang"):
			p.goCode[start] += line
		}
	}
	return p
}

// unindented returns the lines of code without their indentation, and with a line
// break at each end, so that only whole lines match.
func unindented(code string) string {
	lines := strings.Split(strings.TrimSpace(code), "\n")
	for i := range lines {
		lines[i] = strings.TrimSpace(lines[i])
	}
	return "\n" + strings.Join(lines, "\n") + "\n"
}

var wholeProgram = regexp.MustCompile(`(?m)^\s*package main$`)

func TestGoBlocksAreCompiled(t *testing.T) {
	var sources []string
	for name, code := range files(t, ".go") {
		if built, _ := build.Default.MatchFile(filepath.Join(root, path.Dir(name)), path.Base(name)); built {
			sources = append(sources, unindented(code))
		}
	}
	blocks := 0
	for name, text := range files(t, ".md") {
		for line, code := range parsePage(text).goCode {
			blocks++
			if wholeProgram.MatchString(code) {
				file := filepath.Join(t.TempDir(), "main.go")
				if err := os.WriteFile(file, []byte(code), 0o600); err != nil {
					t.Fatal(err)
				}
				if out, err := goTool(t, nil, "build", "-o", os.DevNull, file); err != nil {
					t.Errorf("%s:%d: the program does not compile: %v\n%s", name, line, err, out)
				}
				continue
			}
			excerpt := unindented(code)
			if !slices.ContainsFunc(sources, func(source string) bool { return strings.Contains(source, excerpt) }) {
				t.Errorf("%s:%d: the block is neither a whole package main nor an excerpt of a compiled file", name, line)
			}
		}
	}
	if blocks == 0 {
		t.Error("found no Go block")
	}
}

var (
	codeSpan  = regexp.MustCompile("`[^`\n]*`")
	link      = regexp.MustCompile(`(?m)\]\(([^)\s]+)[^)]*\)|^\[[^\]]+\]:\s*(\S+)|(?:src|href|srcset)="([^"]+)"`)
	heading   = regexp.MustCompile(`(?m)^#+ +(.*)$`)
	notInSlug = regexp.MustCompile(`[^\pL\pN _-]`)
)

func (p page) links() (targets []string) {
	for _, m := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(p.prose, ""), -1) {
		targets = append(targets, m[1]+m[2]+m[3])
	}
	return targets
}

// anchors returns the names that GitHub gives to the headings.
func (p page) anchors() (names []string) {
	seen := map[string]int{}
	for _, m := range heading.FindAllStringSubmatch(p.prose, -1) {
		name := strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(strings.TrimSpace(m[1])), ""), " ", "-")
		if seen[name]++; seen[name] > 1 {
			name = fmt.Sprintf("%s-%d", name, seen[name]-1)
		}
		names = append(names, name)
	}
	return names
}

// checkLink follows a link from one of the pages. It does not look outside the repository.
func checkLink(pages map[string]string, from, target string) error {
	u, err := url.Parse(target)
	if err != nil || u.Scheme != "" {
		return err
	}
	to := from
	if u.Path != "" {
		to = path.Join(path.Dir(from), u.Path)
	}
	if text, ok := pages[to]; !ok {
		_, err = fs.Stat(os.DirFS(root), to)
	} else if u.Fragment != "" && !slices.Contains(parsePage(text).anchors(), u.Fragment) {
		err = fmt.Errorf("%s has no such heading", to)
	}
	return err
}

func TestLinksResolve(t *testing.T) {
	pages := files(t, ".md")
	for name, text := range pages {
		for _, target := range parsePage(text).links() {
			if err := checkLink(pages, name, target); err != nil {
				t.Errorf("%s: %s: %v", name, target, err)
			}
		}
	}
}

func TestTheChecksSeeFaults(t *testing.T) {
	const text = "# The `Go` way!\n[a](../go.mod) `f[i](x)` ![b](gone.svg \"title\")\n```sh\n# no heading\n```\n```go\nf()\n```\n" +
		"[c](#the-go-way) [d](#no-heading) [e](../../outside) [f](https://example.com)\n"
	var broken []string
	p := parsePage(text)
	for _, target := range p.links() {
		if checkLink(map[string]string{"docs/a.md": text}, "docs/a.md", target) != nil {
			broken = append(broken, target)
		}
	}
	if !slices.Equal(broken, []string{"gone.svg", "#no-heading", "../../outside"}) || len(p.goCode) != 1 || p.goCode[6] != "f()\n" {
		t.Errorf("broken links %q, code %v", broken, p.goCode)
	}
}
