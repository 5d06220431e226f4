//! What is written and pruned: in one namespace, over a history of edits, and by what uses a copy.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod accounts;
mod histories;
mod namespace;
mod references;

use podshare_api::Share;
use podshare_plan::copy::Goal;
use proptest::{prelude::ProptestConfig, test_runner::RngSeed};

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases, ..Default::default() }
}

fn goal(Share { metadata, spec, .. }: &Share) -> Goal {
    Goal::new(metadata.name.as_deref().unwrap(), metadata.uid.as_deref().unwrap_or_default(), spec)
}
