package answer

import (
	"strings"
	"testing"
)

func TestFinishReasonsOfEveryProtocol(t *testing.T) {
	for want, reasons := range map[Finish]string{
		Finished: `|stop|Stop|tool_calls|function_call|end_turn|stop_sequence|tool_use|completed|STOP|COMPLETE|TOOL_CALL|` +
			`eos|eos_token|normal|null|unknown|FINISH_REASON_UNSPECIFIED|FINISH_REASON_STOP|another_turn|compaction`,
		Cut: `length|LENGTH|max_tokens|MAX_TOKENS|maxTokens|model_length|max_output_tokens|max_messages|token_limit|` +
			`model_context_window_exceeded|ERROR_LIMIT|pause_turn|CONTINUATION|incomplete|repetition_truncation|length: 4096`,
		Filtered: `content_filter|CONTENT_FILTERED|content-filter|content_filter: PROHIBITED_CONTENT|content_filter: OTHER|` +
			`PROHIBITED_CONTENT|SAFETY|RECITATION|LANGUAGE|BLOCKLIST|SPII|MODEL_ARMOR|ESCALATION|IMAGE_SAFETY|` +
			`IMAGE_RECITATION|refusal|sensitive|guardrail_intervened|ERROR_TOXIC|FINISH_REASON_SAFETY`,
		Failed: `error|ERROR|error_finish|network_error|abort|aborted|Aborted|insufficient_system_resource|failed|cancelled|` +
			`TIMEOUT|MALFORMED_FUNCTION_CALL|function_call_filter: MALFORMED_FUNCTION_CALL|MALFORMED_RESPONSE|` +
			`malformed_tool_use|UNEXPECTED_TOOL_CALL|OTHER|FINISH_REASON_OTHER|NO_IMAGE|MISSING_THOUGHT_SIGNATURE|` +
			`TOO_MANY_TOOL_CALLS|PUP_LIMITED_DISABLED|engine_overloaded|error: rate_limit`,
	} {
		for reason := range strings.SplitSeq(reasons, "|") {
			if got := Classify(reason); got != want {
				t.Errorf("Classify(%q) = %d, want %d", reason, got, want)
			}
		}
	}
}

func TestThinkBlockIsStrippedWhereverTheTextIsSplit(t *testing.T) {
	for text, want := range map[string]string{
		"":                          "",
		"<":                         "<",
		"  indented":                "  indented",
		"<thinker> is a tag":        "<thinker> is a tag",
		"[1] says so":               "[1] says so",
		"Write <think>x</think>":    "Write <think>x</think>",
		"<think>a < b</think>Four.": "Four.",
		"\n<think>\n想一想\n</think>\n\n四。 ":      "四。 ",
		"<think></think>A </think> closes it.": "A </think> closes it.",
		"<thought>x</think>y</thought> z":      "z",
		"[THINK]x[/THINK]y":                    "y",
		"<think>never closed</thi":             "",
	} {
		if got := StripThink(text); got != want {
			t.Errorf("StripThink(%q) = %q, want %q", text, got, want)
		}
		for i := range len(text) + 1 {
			for j := i; j <= len(text); j++ {
				var f ThinkFilter
				got := f.Next(text[:i]) + f.Next(text[i:j]) + f.Next(text[j:]) + f.End()
				if got != want {
					t.Fatalf("%q split at %d and %d gives %q, want %q", text, i, j, got, want)
				}
			}
		}
	}
}

func TestThinkFilterHoldsLittle(t *testing.T) {
	for _, first := range []string{" ", "<think>"} {
		var f ThinkFilter
		f.Next(first)
		for range 5000 {
			f.Next(" ")
		}
		if len(f.held) > maxLeadingSpace {
			t.Errorf("after %q it holds %d bytes", first, len(f.held))
		}
	}
}

func TestEmpty(t *testing.T) {
	for _, text := range []string{"", " \n", "<think>x</think>\n", "<think>cut"} {
		if !Empty(text, "", 0) {
			t.Errorf("%q is not empty", text)
		}
	}
	if Empty("<think>x</think>0", "", 0) || Empty("", "I cannot.", 0) || Empty("", "", 1) {
		t.Error("text, a refusal or a tool call is empty")
	}
}
