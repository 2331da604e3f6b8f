// Package repotest holds the tests of the repository as a whole: what the core
// packages depend on, and that the docs' code compiles and their links resolve.
package repotest
