package adaptive

// profileMemory is about how many replies a profile's averages cover.
const profileMemory = 256

// A profile tells a long answer from a long wait, for one model and one kind of
// call. It fits latency to the tokens generated, and remembers a baseline: the
// latency when nothing queued. It is guarded by the lock of the slots.
type profile struct {
	n                                   float64
	tokens, seconds                     float64 // means
	tokenVariance, variance, covariance float64

	tails, tail float64 // a stream's mean time after its first output

	based                   bool
	baseTokens, baseSeconds float64
}

func (p *profile) add(x sample) {
	p.n = min(p.n+1, profileMemory)
	w := 1 / p.n
	dt, ds := x.tokens-p.tokens, x.seconds-p.seconds
	p.tokens += w * dt
	p.seconds += w * ds
	p.tokenVariance = (1 - w) * (p.tokenVariance + w*dt*dt)
	p.variance = (1 - w) * (p.variance + w*ds*ds)
	p.covariance = (1 - w) * (p.covariance + w*dt*ds)
}

func (p *profile) addTail(seconds float64) {
	p.tails = min(p.tails+1, profileMemory)
	p.tail += (seconds - p.tail) / p.tails
}

// perToken is the time that one more token takes. It cannot be more than if the
// tokens took all of the time.
func (p *profile) perToken() float64 {
	if p.tokenVariance < 1e-6 || p.covariance < 0 {
		return 0
	}
	return min(p.covariance/p.tokenVariance, p.seconds/p.tokens)
}

// alone returns the latency of an answer of that many tokens without a queue.
func (p *profile) alone(tokens float64) float64 {
	return p.baseSeconds + p.perToken()*(tokens-p.baseTokens)
}

// service returns how long the average request holds one of the provider's slots.
func (p *profile) service() float64 {
	const shortest = 1e-3 // below this, latency is the noise of our own process
	return max(p.alone(p.tokens), p.baseSeconds/4, shortest) + p.tail
}

// excess returns how long x queued at the provider, in service times.
func (p *profile) excess(x sample) float64 { return (x.seconds - p.alone(x.tokens)) / p.service() }

// noise returns the variance of excess that answer length does not explain.
func (p *profile) noise() float64 {
	whole := max(p.seconds+p.tail, p.service())
	return max(p.variance-p.perToken()*p.covariance, 0) / (whole * whole)
}

// setBaselines moves the baseline of each profile toward the mean of its samples
// by weight. A profile that has none takes the mean, whatever the weight.
func setBaselines(samples []sample, weight float64) {
	type sum struct{ n, tokens, seconds float64 }
	sums := map[*profile]sum{}
	for _, x := range samples {
		if x.sign == Served {
			s := sums[x.profile]
			sums[x.profile] = sum{s.n + 1, s.tokens + x.tokens, s.seconds + x.seconds}
		}
	}
	for p, s := range sums {
		w := weight
		if !p.based {
			p.based, w = true, 1
		}
		p.baseTokens += w * (s.tokens/s.n - p.baseTokens)
		p.baseSeconds += w * (s.seconds/s.n - p.baseSeconds)
	}
}
