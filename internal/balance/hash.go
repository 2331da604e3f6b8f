package balance

import "hash/fnv"

// Hash turns a name into a key or an ID. It is the same in every process, so
// that the replicas of a service send one key to one endpoint.
func Hash(name string) uint64 {
	h := fnv.New64a()
	_, _ = h.Write([]byte(name)) // a hash cannot fail
	return h.Sum64()
}
