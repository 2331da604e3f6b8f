package rag

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/rag/internal/ingest"
)

// Options configure a [Pipeline]. Zero fields mean the default.
type Options struct {
	// The deadlines of retrieval, of generation and of the whole: by default
	// 500 ms, 10 s and 12 s. seawall.Off disables one.
	RetrieveTimeout, GenerateTimeout, TotalTimeout time.Duration

	// TopK is the most passages to answer from. Default 5.
	TopK int

	// Rewrite and Rerank are optional stages before and after retrieval. Their
	// timeouts are outside RetrieveTimeout and inside TotalTimeout.
	Rewrite Rewrite
	Rerank  Rerank

	// MinMatch, from 0 to 1, is a floor on how much of the question the best of the
	// TopK passages matches. Below it the outcome is NoMatch. Zero is no floor, and
	// 0.3 suits English and Chinese.
	//
	// A passage's match is the share of the question's terms that it has, each
	// weighted by its rarity (IDF). If the vector search found it, its cosine counts
	// instead when that is higher, so a hit with none of the question's words must
	// reach both IndexOptions.MinSimilarity and MinMatch. For a retriever that
	// leaves [Hit.Match] zero, all terms count as equally rare.
	MinMatch float64

	// Chat is what each request to the model starts from: set Model, MaxTokens,
	// Temperature and the like here. Its Messages must be empty.
	Chat seawall.ChatRequest

	// SystemTemplate and UserTemplate are [text/template] texts for the messages
	// before and after the history. Between them they must use {{.Question}} and
	// {{.Sources}}. The latter is empty when answering without context, and is
	// otherwise the passages, each as
	//
	//	<source cite="[1]" title="Returns" section="Abroad">
	//	Items can be returned within 30 days.
	//	</source>
	//
	// Passages and the question go in as written, but for a "<" that would open or
	// close a source, a tag of these templates, or one of a model's special tokens.
	// The defaults ask for an answer from the sources alone, with citations, in the
	// language of the question.
	SystemTemplate, UserTemplate string

	// PromptTokens bounds the prompt, as [seawall.EstimateTokens] counts. Default
	// 6,000; seawall.Off is no bound. Past it, the oldest turns of the history
	// and the worst passages are left out, and a lone passage is cut short.
	PromptTokens int

	// ExcerptLength is the most characters (code points) in an excerpt. Default
	// 200; seawall.Off gives the whole passage.
	ExcerptLength int

	Wording Wording

	// AnswerWithoutContext has the model answer even when retrieval is late or
	// fails. The outcome is still Unavailable, with Answer.Response set.
	AnswerWithoutContext bool

	// MaxAbandoned bounds the work left behind by a retriever, reranker or model
	// that ignores its context. While this many of a stage's calls are still running
	// past their deadlines, the stage fails at once with [seawall.ErrOverloaded].
	// Default 1,000.
	MaxAbandoned int
}

// resolve checks o and fills in the defaults.
func (o *Options) resolve() error {
	if o.Wording.Excerpt != "" && !strings.Contains(o.Wording.Excerpt, excerptMark) {
		return errors.New("Options.Wording.Excerpt lacks " + excerptMark + "; put that where the passage goes")
	}
	if len(o.Chat.Messages) > 0 {
		return errors.New("Options.Chat has Messages; use SystemTemplate or Request.History for them")
	}
	if !(o.MinMatch >= 0 && o.MinMatch <= 1) && o.MinMatch != seawall.Off {
		return fmt.Errorf("Options.MinMatch is %v; use 0 to 1", o.MinMatch)
	}
	if o.Rewrite.Chatter == (*seawall.Client)(nil) || o.Rerank.Reranker == any((*seawall.Client)(nil)) {
		return errors.New("Options.Rewrite or Rerank has a nil *seawall.Client; give a client, or leave the field out")
	}
	if o.Rerank.Reranker == nil && o.Rerank.Model != "" {
		return errors.New("Options.Rerank.Model needs a Reranker, such as a *seawall.Client")
	}
	return errors.Join(
		setting("Rewrite.Timeout", &o.Rewrite.Timeout, 800*time.Millisecond, seawall.Off),
		setting("Rerank.Timeout", &o.Rerank.Timeout, 500*time.Millisecond, seawall.Off),
		setting("Rerank.Candidates", &o.Rerank.Candidates, max(20, 2*o.TopK), 0),
		setting("RetrieveTimeout", &o.RetrieveTimeout, 500*time.Millisecond, seawall.Off),
		setting("GenerateTimeout", &o.GenerateTimeout, 10*time.Second, seawall.Off),
		setting("TotalTimeout", &o.TotalTimeout, 12*time.Second, seawall.Off),
		setting("TopK", &o.TopK, ingest.DefaultK, 0),
		setting("PromptTokens", &o.PromptTokens, 6000, seawall.Off),
		setting("ExcerptLength", &o.ExcerptLength, 200, seawall.Off),
		setting("MaxAbandoned", &o.MaxAbandoned, defaultMaxAbandoned, 0),
	)
}

func setting[T int | time.Duration](name string, value *T, standard, least T) error {
	if *value < least {
		return fmt.Errorf("the setting Options.%s is %v; use a positive value, or 0 for the default", name, *value)
	}
	*value = cmp.Or(*value, standard)
	return nil
}
