// Package sdks tests the vendors' own SDKs, each on its own and over seawall's
// Transport. It has only tests.
package sdks
