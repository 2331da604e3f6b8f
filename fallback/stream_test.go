package fallback_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawalltest"
)

func breaks(how seawalltest.Break) seawalltest.Reply {
	return seawalltest.Reply{Text: "one two three four", Break: how}
}

func TestStreamRescue(t *testing.T) {
	for how, kind := range map[seawalltest.Break]error{
		seawalltest.Cut: seawall.ErrInterrupted, seawalltest.Garble: seawall.ErrProtocol, seawalltest.StallMidway: seawall.ErrTimeout,
	} {
		for _, limit := range []time.Duration{0, 4 * time.Second} {
			inBubble(t, kind.Error()+" "+limit.String(), func(t *testing.T) {
				a, b := healthy(t, "a", 0), healthy(t, "b", time.Second)
				a.srv.Script(breaks(how), breaks(how), breaks(how), breaks(how))

				resp, err := streamed(chain(a, b), deadline(t, limit), restartable("hi"))
				wantAnswer(t, resp, err, "from b", "b.test/big", kind)

				ctx := seawall.WithCallOptions(deadline(t, limit), seawall.CallOptions{Restart: true})
				resp, err = streamed(cache(chain(a, b)), ctx, ask("hi"))
				wantAnswer(t, resp, err, "from b", "b.test/big", kind)

				resp, err = streamed(chain(a, sorry), deadline(t, limit), restartable("hi"))
				wantAnswer(t, resp, err, "sorry", "static", kind)

				resp, err = streamed(chain(a, b, sorry), deadline(t, limit), ask("hi"))
				wantKind(t, err, kind)
				if resp.Text() != "one two" {
					t.Errorf("without Restart the text is %q", resp.Text())
				}
				b.wantRequests(t, 2)
			})
		}
	}
}

func TestEachRestartHasOneResetAndThenMeta(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		twice := seawall.WithRetry(seawall.Retry{MaxAttempts: 2})
		a, c := healthy(t, "a", 0), newProvider(t, "c", seawalltest.Options{}, twice)
		a.srv.Script(breaks(seawalltest.Cut))
		c.srv.Script(breaks(seawalltest.Cut))
		var got []string
		for chunk, err := range chain(a, chain(failing(t, "b", 500), c)).ChatStream(t.Context(), restartable("hi")) {
			switch {
			case err != nil:
				t.Fatal(err)
			case chunk.Reset:
				got = append(got, "reset"+chunk.Text)
			case chunk.Meta != nil && chunk.Meta.Degraded:
				got = append(got, "degraded "+chunk.Meta.Source)
			case chunk.Meta != nil:
				got = append(got, chunk.Meta.Source)
			}
		}
		if want := []string{"a.test/big", "reset", "degraded c.test/big", "reset", "degraded c.test/big"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestLeavingAStreamFreesEverything(t *testing.T) {
	for leaveAt := range 5 {
		synctest.Test(t, func(t *testing.T) {
			o := seawalltest.Options{ChunkDelay: time.Second}
			a, b := newProvider(t, "a", o, noRetry), newProvider(t, "b", o)
			a.srv.Script(breaks(seawalltest.Cut))
			stream := chain(cache(chain(a, b)), sorry).ChatStream(deadline(t, time.Minute), restartable("hi"))
			synctest.Wait()
			a.wantRequests(t, 0)
			n := 0
			for range stream {
				if n++; n > leaveAt {
					break
				}
			}
			if open := a.Stats().InFlight + b.Stats().InFlight; open != 0 || n != leaveAt+1 {
				t.Errorf("%d requests are open after %d chunks", open, n)
			}
		})
	}
}
