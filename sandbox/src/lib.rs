//! A real local cluster for the demo, tests and benchmarks.
