package pacer

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"
)

// offer tries a request every 20ms for ten minutes. It returns the shares of them that the
// pacer let go, and that the provider refused.
func offer(cost Cost, refuses func() bool) (sent, refused float64) {
	const tries = 30_000
	p := New(time.Minute)
	for range tries {
		time.Sleep(20 * time.Millisecond)
		mark, wait := p.Take(cost)
		if wait > 0 {
			continue
		}
		sent += 1.0 / tries
		if refuses() {
			refused += 1.0 / tries
			p.Throttle(mark, nil, 2*time.Second, 0)
		}
	}
	return sent, refused
}

func TestRandomRefusalsDoNotStopTheTraffic(t *testing.T) {
	for _, share := range []float64{0.02, 0.2, 0.35} {
		synctest.Test(t, func(t *testing.T) {
			chance := rand.New(rand.NewPCG(1, 2))
			if sent, _ := offer(Cost{MayProbe: true}, func() bool { return chance.Float64() < share }); sent < 0.95 {
				t.Errorf("with %v refused at random, %.2f went", share, sent)
			}
		})
	}
}

func TestPauseThatIsNeededHoldsEvenAfterOthersWereNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		chance := rand.New(rand.NewPCG(1, 2))
		start := time.Now()
		late := 0
		offer(Cost{MayProbe: true}, func() bool {
			if time.Since(start) < 5*time.Minute {
				return chance.Float64() < 0.1
			}
			late++
			return true
		})
		if pauses := 150; late > pauses*5/4 {
			t.Errorf("%d requests in %d pauses", late, pauses)
		}
	})
}

func TestRequestThatCannotAffordARefusalNeverProbes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var last time.Time
		offer(Cost{}, func() bool {
			if time.Since(last) < 2*time.Second {
				t.Fatalf("a request went %v into a pause", time.Since(last))
			}
			last = time.Now()
			return true
		})
	})
}

func TestRequestThatCannotOutwaitAPauseIsSentWhileSuchRequestsPass(t *testing.T) {
	for share, wantSent := range map[float64]bool{0.7: true, 1: false} {
		synctest.Test(t, func(t *testing.T) {
			chance := rand.New(rand.NewPCG(1, 2))
			cost := Cost{MayProbe: true, By: time.Now()}
			if sent, _ := offer(cost, func() bool { return chance.Float64() < share }); (sent > 0.05) != wantSent {
				t.Errorf("with %v refused, %.3f went", share, sent)
			}
		})
	}
}

func TestOnlyAFirstWaveGoesAsAPauseEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := New(time.Minute)
		take := func() (sent int) {
			for range 150 {
				if _, wait := p.Take(Cost{}); wait == 0 {
					sent++
				}
			}
			return sent
		}
		mark, _ := p.Take(Cost{})
		p.Throttle(mark, nil, time.Second, 0)
		time.Sleep(time.Second)
		first := take()
		time.Sleep(verdictMargin)
		if rest := take(); first != firstWave || rest != 150 {
			t.Errorf("%d requests went at once, and %d of 150 soon after", first, rest)
		}
	})
}

func TestBurstWithAFewRefusalsDoesNotBringPausesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		chance := rand.New(rand.NewPCG(1, 2))
		p := New(time.Minute)
		held := 0
		for burst := range 100 {
			var marks []Mark
			for range 40 {
				if mark, wait := p.Take(Cost{MayProbe: true}); wait == 0 {
					marks = append(marks, mark)
				} else if burst >= 20 {
					held++
				}
			}
			for _, mark := range marks {
				if chance.Float64() < 0.3 {
					p.Throttle(mark, nil, 2*time.Second, 0)
				}
			}
			time.Sleep(200 * time.Millisecond)
		}
		if held > 0 {
			t.Errorf("%d requests were held, though 70%% passed", held)
		}
	})
}

// The provider asks for 2s, though it has room every 300ms.
func TestWaitThatWasRoundedUpIsNotKeptWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var last time.Time
		sent, refused := offer(Cost{MayProbe: true}, func() bool {
			if time.Since(last) < 300*time.Millisecond {
				return true
			}
			last = time.Now()
			return false
		})
		const quota = 20.0 / 300
		if used := (sent - refused) / quota; used < 0.6 {
			t.Errorf("%.2f of the quota was used", used)
		}
	})
}

// A quota of ten in each second gives bare 429s. A fifth of the other requests are refused
// at random, with a wait of 2s.
func TestQuotaDoesNotBringBackThePausesOfRandomRefusals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit, seconds = 10, 600
		chance := rand.New(rand.NewPCG(1, 2))
		p := New(time.Minute)
		end := time.Now().Add(seconds * time.Second)
		used := map[int64]int{}
		answered := 0
		for time.Now().Before(end) {
			mark, wait := p.Take(Cost{MayProbe: true})
			switch second := time.Now().Unix(); {
			case wait > 0:
				time.Sleep(wait)
			case used[second] == limit:
				p.Throttle(mark, nil, 0, time.Second/2)
			case chance.Float64() < 0.2:
				p.Throttle(mark, nil, 2*time.Second, 0)
			default:
				used[second]++
				answered++
			}
			time.Sleep(time.Millisecond)
		}
		if share := float64(answered) / (limit * seconds); share < 0.9 {
			t.Errorf("%.2f of the quota was used", share)
		}
	})
}
