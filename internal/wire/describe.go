package wire

// A Description is what the defenses need to know of someone else's request.
type Description struct {
	Model  string
	Stream bool
	// Once says that the request leaves state on the server, so it is not safe to
	// send twice.
	Once bool
	// Size is the estimate in tokens.
	Size Size
}
