package tools

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/seawall-go/seawall"
)

// sendable returns messages with a JSON object as every call's arguments. Servers
// that apply a chat template, such as llama-server, parse the arguments of earlier
// calls and fail the request if they cannot. The model would then never learn of its
// mistake.
//
// It does not modify messages: Resume must see a pending call as the model wrote it.
func sendable(messages []seawall.Message) []seawall.Message {
	messages = slices.Clone(messages)
	for i := range messages {
		calls := slices.Clone(messages[i].ToolCalls)
		for j := range calls {
			calls[j].Arguments = asObject(calls[j].Arguments)
		}
		messages[i].ToolCalls = calls
	}
	return messages
}

// asObject returns arguments if they are a JSON object, or else one that quotes them.
func asObject(arguments string) string {
	arguments = emptyAsObject(arguments)
	if strings.HasPrefix(strings.TrimSpace(arguments), "{") && json.Valid([]byte(arguments)) {
		return arguments
	}
	quoted, _ := json.Marshal(map[string]string{"unparsed": arguments}) // a string always encodes
	return string(quoted)
}

// emptyAsObject returns "{}" for the other ways in which models write no arguments.
func emptyAsObject(arguments string) string {
	if trimmed := strings.TrimSpace(arguments); trimmed == "" || trimmed == "null" {
		return "{}"
	}
	return arguments
}
