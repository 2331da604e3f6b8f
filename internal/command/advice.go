package command

import "strings"

// flagAdvice replaces the client's advice, which names Go options, by the command's.
var flagAdvice = strings.NewReplacer(
	"; give one with WithAPIKey (OPENAI_API_KEY is not read when WithBaseURL is given)", "",
	"give WithHTTPTransport a transport that trusts the certificate", "add the certificate to those that this system trusts",
	"WithEmbedBatchSize", "-batch-size",
	"Timeouts.Read", "-timeout",
	"(MaxPause)", "(-max-pause)",
)

// explain returns the text of a client's error for a user of the command.
func explain(message string) string {
	return flagAdvice.Replace(strings.TrimPrefix(message, "seawall: "))
}
