package chat

// nesting follows a text that arrives in pieces, to tell whether it stops inside
// the JSON object or list that it began with. It keeps none of the text.
type nesting struct {
	begun             bool // there has been more than space
	depth             int
	inString, escaped bool
}

func (n *nesting) open() bool { return n.depth > 0 }

func (n *nesting) scan(s string) {
	for i := 0; i < len(s) && (!n.begun || n.open()); i++ {
		c := s[i]
		n.begun = n.begun || c > ' '
		switch {
		case n.escaped:
			n.escaped = false
		case n.inString:
			n.inString = c != '"'
			n.escaped = c == '\\'
		case c == '"':
			n.inString = true
		case c == '{' || c == '[':
			n.depth++
		case c == '}' || c == ']':
			n.depth--
		}
	}
}
