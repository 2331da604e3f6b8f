package latency

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestQuantile(t *testing.T) {
	var r Record
	if got := r.Quantile(0.5, 0); got != 0 {
		t.Errorf("with no answers: %v", got)
	}
	for i := 100; i > 0; i-- {
		r.Add(time.Duration(i)*time.Second, 0)
	}
	for q, want := range map[float64]float64{0: 1, 0.5: 51, 0.9: 91, 1: 99} {
		if got := r.Quantile(q, 100); got.Seconds() != want {
			t.Errorf("quantile %v is %v, want %vs", q, got, want)
		}
	}
	if got := r.Quantile(0.5, 101); got != 0 {
		t.Errorf("with too few answers: %v", got)
	}
}

func TestNewAnswersReplaceOldOnes(t *testing.T) {
	var r Record
	for _, took := range []time.Duration{time.Minute, time.Second} {
		for range kept {
			r.Add(took, 0)
		}
		if got := r.Quantile(1, 1); got != took {
			t.Errorf("got %v, want %v", got, took)
		}
	}
}

func TestAnswersExpireAfterASilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r Record
		for range 10 {
			r.Add(time.Minute, 0)
		}
		time.Sleep(expiry + 2*time.Second)
		if got := r.Expected(0); got != 0 {
			t.Errorf("after the silence: %v", got)
		}
		r.Add(time.Second, 0)
		if got := r.Quantile(0.9, 1); got != time.Second {
			t.Errorf("after a new answer: %v", got)
		}
	})
}

func TestExpectedFollowsTheLength(t *testing.T) {
	took := func(tokens int) time.Duration { return time.Second + time.Duration(tokens)*10*time.Millisecond }
	var varied, alike, unknown Record
	for tokens := 10; tokens <= 1000; tokens += 10 {
		varied.Add(took(tokens), tokens)
		alike.Add(2*time.Second, 100)
		unknown.Add(took(tokens), 0)
	}
	for name, tc := range map[string]struct{ got, want time.Duration }{
		"short":                 {varied.Expected(50), took(50)},
		"longer than any":       {varied.Expected(4000), took(4000)},
		"length not given":      {varied.Expected(0), took(500)},
		"all of one length":     {alike.Expected(300), 6 * time.Second},
		"lengths never counted": {unknown.Expected(4000), took(500)},
	} {
		if (tc.got - tc.want).Abs() > tc.want/50 {
			t.Errorf("%s: got %v, want %v", name, tc.got, tc.want)
		}
	}
}
