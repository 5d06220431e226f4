//! Tests on a real kubelet and containerd, with podshare running as Pods. They need root: `cargo test --test node`.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a test fails by panicking")]

#[path = "../e2e/harness/mod.rs"]
mod harness;

mod eject;
mod install;
mod node;
mod pods;
mod release;
mod rollout;
mod safety;
