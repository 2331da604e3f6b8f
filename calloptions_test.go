package seawall_test

import (
	"errors"
	"testing"

	"github.com/seawall-go/seawall"
)

func TestTenantAndAffinityAreInherited(t *testing.T) {
	ctx := seawall.WithCallOptions(t.Context(), seawall.CallOptions{Tenant: "acme", Affinity: "first"})
	ctx = seawall.WithCallOptions(ctx, seawall.CallOptions{Affinity: "second"})
	if got := seawall.CallOptionsFrom(ctx); got.Tenant != "acme" || got.Affinity != "second" {
		t.Errorf("tenant %q and affinity %q, want acme and second", got.Tenant, got.Affinity)
	}
}

func TestASpendLimitIsAnExhaustedQuotaWithItsOwnLabel(t *testing.T) {
	if !errors.Is(seawall.ErrSpendLimit, seawall.ErrQuotaExhausted) {
		t.Error("ErrSpendLimit does not match ErrQuotaExhausted")
	}
	if got := seawall.ErrorKind(seawall.ErrSpendLimit); got != "spend_limit" {
		t.Errorf("the label is %q", got)
	}
}
