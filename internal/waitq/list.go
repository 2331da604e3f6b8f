package waitq

// A list is a doubly linked list whose nodes are fields of its values, so that
// joining it allocates nothing.
type list[T any] struct{ head, tail *node[T] }

type node[T any] struct {
	value      *T // nil while the node is in no list
	prev, next *node[T]
}

// front returns the first value, or nil.
func (l *list[T]) front() *T {
	if l.head == nil {
		return nil
	}
	return l.head.value
}

// back returns the last value, or nil.
func (l *list[T]) back() *T {
	if l.tail == nil {
		return nil
	}
	return l.tail.value
}

func (l *list[T]) pushFront(n *node[T], value *T) {
	n.value = value
	l.link(n, l.head)
	l.link(nil, n)
}

func (l *list[T]) pushBack(n *node[T], value *T) {
	n.value = value
	l.link(l.tail, n)
	l.link(n, nil)
}

// remove does nothing if n is in no list.
func (l *list[T]) remove(n *node[T]) {
	if n.value != nil {
		l.link(n.prev, n.next)
		*n = node[T]{}
	}
}

// link makes a and b neighbours; nil stands for an end of the list.
func (l *list[T]) link(a, b *node[T]) {
	if a == nil {
		l.head = b
	} else {
		a.next = b
	}
	if b == nil {
		l.tail = a
	} else {
		b.prev = a
	}
}
