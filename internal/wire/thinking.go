package wire

// BeginsThinking reports whether an event of Messages or Responses opens a block of
// reasoning. The model may then send nothing until it has finished, since both
// leave out the reasoning's text by default.
func BeginsThinking(event []byte) bool {
	switch string(Member(event, "type")) {
	case `"content_block_start"`:
		return string(Member(Member(event, "content_block"), "type")) == `"thinking"`
	case `"response.output_item.added"`:
		return string(Member(Member(event, "item"), "type")) == `"reasoning"`
	}
	return false
}
