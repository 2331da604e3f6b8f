package repotest_test

import (
	"go/ast"
	"go/doc"
	"go/parser"
	"go/token"
	"path"
	"strings"
	"testing"
)

// A reader of godoc sees an example's body, or its whole file if that holds no other
// example or test. An example may use nothing else that the tests declare.
func TestExamplesCallNoHiddenHelpers(t *testing.T) {
	type place struct{ dir, pkg, name string }
	declaredIn := map[place]string{}
	parsed := map[string]*ast.File{}
	for name, code := range files(t, ".go") {
		if !strings.HasSuffix(name, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, code, parser.ParseComments|parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		parsed[name] = file
		for _, helper := range functions(file) {
			declaredIn[place{path.Dir(name), file.Name.Name, helper}] = name
		}
	}

	examples := 0
	for name, file := range parsed {
		for _, example := range doc.Examples(file) {
			examples++
			_, wholeFile := example.Code.(*ast.File)
			for _, called := range calls(example.Code) {
				home, isHelper := declaredIn[place{path.Dir(name), file.Name.Name, called}]
				if isHelper && (!wholeFile || home != name) {
					t.Errorf("%s: Example%s calls %s, which its reader cannot see", name, example.Name, called)
				}
			}
		}
	}
	if examples == 0 {
		t.Error("found no example")
	}
}

func functions(file *ast.File) (names []string) {
	for _, decl := range file.Decls {
		if f, ok := decl.(*ast.FuncDecl); ok && f.Recv == nil {
			names = append(names, f.Name.Name)
		}
	}
	return names
}

// calls returns the unqualified names that code calls, apart from its own variables.
func calls(code ast.Node) (names []string) {
	own := map[string]bool{}
	ast.Inspect(code, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.AssignStmt:
			for _, left := range n.Lhs {
				if id, ok := left.(*ast.Ident); ok {
					own[id.Name] = true
				}
			}
		case *ast.CallExpr:
			if id, ok := n.Fun.(*ast.Ident); ok && !own[id.Name] {
				names = append(names, id.Name)
			}
		}
		return true
	})
	return names
}
