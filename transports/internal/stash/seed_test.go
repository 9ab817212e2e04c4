package stash

import "flag"

// The property tests try the same cases on every run. Pass -rapid.seed to try others.
func init() { _ = flag.Set("rapid.seed", "1") }
