package main

import "testing"

// BenchmarkCost runs the cost scenarios for profiling and benchstat.
func BenchmarkCost(b *testing.B) {
	for name, w := range map[string]workload{"call": callLoad, "limited": limitedLoad, "parallel": parallelLoad, "chunk": chunkLoad} {
		for _, c := range contenders {
			b.Run(name+"/"+c.name, func(b *testing.B) {
				if err := w.time(b, c); err != nil {
					b.Fatal(err)
				}
			})
		}
	}
}
