//! What is written and pruned: in one namespace, over a history of edits, and by what uses a copy.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod histories;
mod namespace;
mod references;

use proptest::{prelude::ProptestConfig, test_runner::RngSeed};

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases, ..Default::default() }
}
