package main

import "testing"

// BenchmarkCost runs the cost scenarios for profiling and benchstat.
func BenchmarkCost(b *testing.B) {
	for _, s := range costScenarios {
		for _, c := range s.field(contenders) {
			b.Run(s.name+"/"+c.name, func(b *testing.B) {
				if err := s.load.time(b, c); err != nil {
					b.Fatal(err)
				}
			})
		}
	}
}

// Every client of every cost row gets the right answer, so that the rows compare
// the same work.
func TestCostRowsAnswer(t *testing.T) {
	for _, s := range costScenarios {
		for _, with := range s.field(contenders) {
			c, err := s.load.client(with)
			if err != nil {
				t.Fatal(err)
			}
			if err := s.load.do(c); err != nil {
				t.Errorf("%s with %s: %v", s.name, with.name, err)
			}
			c.close()
		}
	}
}
