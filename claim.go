package seawall

import (
	"cmp"
	"context"
)

// claim adds the client's quota and a target that is not in skip to a slot that is
// held. If it cannot, it gives the slot back and says what is lacking.
func (a *attempt) claim(ctx context.Context, skip []*target) (shortage, error) {
	k := a.call
	claimed := false
	defer func() {
		if !claimed {
			a.charges.refundFrom(ctx, 0)
			k.client.slots.giveBack(&a.slot)
		}
	}()

	t, lack := k.pick(skip)
	if t == nil {
		// If nothing is lacking, a breaker has just changed, and the call looks again.
		return cmp.Or(lack, shortage{reason: reasonQueue}), nil
	}
	wait, err := k.route.quota.take(ctx, k, &a.charges)
	if err != nil {
		return shortage{}, err
	}
	if wait > 0 {
		return shortage{reasonQuota, wait}, nil
	}
	for t != nil {
		short, err := t.acquire(ctx, a)
		if err != nil {
			return shortage{}, err
		}
		if short.reason == "" {
			claimed = true
			return shortage{}, nil
		}
		skip = append(skip, t)
		var others shortage
		t, others = k.pick(skip)
		lack = lack.or(short).or(others)
	}
	return lack, nil
}
