// Command seawall asks a model about each row of a table, and writes a table back.
// It resumes after a crash or an outage, and pays for each row once.
//
//	seawall batch -demo
//	seawall batch -in tickets.xlsx -out answers.xlsx -model NAME -template 'Classify: {{.body}}' -schema label.json
//	seawall embed -in tickets.csv -column body -out vectors.jsonl -model NAME
//	seawall check -model NAME
//
// The address comes from -base-url or OPENAI_BASE_URL, and the key from
// OPENAI_API_KEY. "seawall batch -help" lists the flags, and docs/command.md is the
// manual.
package main

import (
	"os"

	"github.com/seawall-go/seawall/internal/command"
)

func main() { os.Exit(command.Main(os.Args[1:])) }
