package blocks_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/seawall-go/seawall/rag/internal/blocks"
)

// check compares list with lines such as "3 code: text".
func check(t *testing.T, source string, list []blocks.Block, want []string) {
	t.Helper()
	var got []string
	for _, b := range list {
		text := map[blocks.Kind]string{blocks.Code: "code: ", blocks.Table: "table: "}[b.Kind] + b.Text()
		if b.Kind == blocks.Heading {
			text = fmt.Sprintf("h%d %s #%s", b.Level, b.Name, b.Anchor)
		}
		got = append(got, fmt.Sprint(b.Line, " ", text))
	}
	if !slices.Equal(got, want) {
		t.Errorf("%q\n got %q\nwant %q", source, got, want)
	}
}

func TestMarkdown(t *testing.T) {
	data := "data:image/png;base64," + strings.Repeat("AAAA", 100)
	for source, want := range map[string][]string{
		"# `fs.open(path[, flags])` *now*\nText":     {"1 h1 fs.open(path[, flags]) now #fsopenpath-flags-now", "2 Text"},
		"## A &amp; [B](u)\n## 退货 政策！\n## A &amp; B": {"1 h2 A & B #a--b", "2 h2 退货 政策！ #退货-政策", "3 h2 A & B #a--b-1"},
		"# a\n# a-1\n> # a\n# a":                     {"1 h1 a #a", "2 h1 a-1 #a-1", "3 > # a", "4 h1 a #a-3"},
		"# A {#x}\n# <a id=\"y\"></a>B\n# 1. C":      {"1 h1 A #x", "2 h1 B #y", "3 h1 1. C #1-c"},
		"Top\n===\n\nTwo\nlines\n---":                {"1 h1 Top #top", "4 Two\nlines\n---"},
		"---\ntitle: x\n---\nText":                   {"1 ---\ntitle: x\n---\nText"},

		"````md\n# no\n```\n\n![a](b)\n````\nAfter": {"1 code: ````md\n# no\n```\n\n![a](b)\n````", "7 After"},
		"1. Run:\n   ~~~\n   # a\n   ~~~\n2. Go":    {"1 1. Run:", "2 code:    ~~~\n   # a\n   ~~~", "5 2. Go"},
		"- ```\n  a\n```\nb\n```":                   {"1 code: - ```\n  a\n  ```", "3 code: ```\nb\n```"},
		"```\nnever closed":                         {"1 code: ```\nnever closed\n```"},
		"Text\n\n    a := <-b\n\n    c\n":           {"1 Text", "3 code:     a := <-b\n\n    c"},
		"Rates:\na | b\n:-|-:\n1 | 2\n\nAfter":      {"1 Rates:", "2 table: a | b\n:-|-:\n1 | 2", "6 After"},

		"A ![the panel](" + data + " \"t\") `![x](y)` B":                {"1 A the panel `![x](y)` B"},
		"![][one]\n\n[one]: <" + data + ">\n[two]: /url":                {"4 [two]: /url"},
		"![](data:image/png;base64,AA\nAA)\nB <img alt=\"c\" src=x>":    {"3 B c"},
		"<!-- a\n\n# no -->\nText <!-- b -->\n\n<style>\np{}\n</style>": {"4 Text "},
		"<details>\n<summary>Why</summary>\n\n<h2 id=z>Z</h2>":          {"2 Why", "4 h2 Z #z"},
		"<dependency>\n<id>x</id>\n\n<!-- never closed\n\nText":         {"1 <dependency>\n<id>x</id>", "4 <!-- never closed", "6 Text"},
	} {
		check(t, source, blocks.Markdown(source), want)
	}
}

func TestMDX(t *testing.T) {
	const source = "import {A} from 'a'\nexport const b = 1\n\n{/* note */}\n<Tab title=\"Go\"\n  on={() => x}>\n" +
		"```go\nvar a List<T>\n```\n</Tab>\n\nimport duties apply to `<A>`"
	check(t, source, blocks.MDX(source), []string{"5 Go", "7 code: ```go\nvar a List<T>\n```", "12 import duties apply to `<A>`"})
}

func TestHTML(t *testing.T) {
	for source, want := range map[string][]string{
		"<style>a{}</style><nav><ul><li>Home</nav>\n<!-- a\nb --><p>One\n <b>t</b>wo<br>&lt;3<script>x()</script><p hidden>No<p>中\n": {"3 One two\n<3", "4 中"},
		"<header>Site</header><main>\n<div role=navigation>Next</div>Text</main><footer>Legal":                                       {"2 Text"},

		"<h2 id=a>A</h2><h2>B<a href=#b id=b>¶</a></h2><a name=c></a>\n<h2>C</h2><section id=d><h3>D</h3><h3>E <code>f</code></h3>": {
			"1 h2 A #a", "1 h2 B #b", "2 h2 C #c", "2 h3 D #d", "2 h3 E f #e-f",
		},
		"<ol start=2><li><p>One<ul><li>Sub</ul><li>Two <img alt=cat src=x></ol>After":     {"1 2. One\n  - Sub\n3. Two cat", "1 After"},
		"<pre>\n<code class=language-go>a := &lt;-b\n\n  ```</code><button>Copy</button>": {"2 code: ````go\na := <-b\n\n  ```\n````"},
		"<table><caption>Fees</caption>\n<tr><th>Plan<th colspan=2>Cost\n<tr><td rowspan=2>A|B<td><p>1<p>2<td>3\n<tr><td>4<td>5</table>": {
			"1 Fees", "2 table: | Plan | Cost | Cost |\n|---|---|---|\n| A\\|B | 1 2 | 3 |\n| A\\|B | 4 | 5 |",
		},
		"<table><tr><td><h1>Layout</h1>Text<td>More</table>": {"1 h1 Layout #layout", "1 Text", "1 More"},
	} {
		page, err := blocks.HTML(source)
		if err != nil {
			t.Fatal(err)
		}
		check(t, source, page.Blocks, want)
	}
	if _, err := blocks.HTML(strings.Repeat("<div>", 1000)); err == nil {
		t.Error("a page of any depth is accepted")
	}
}
