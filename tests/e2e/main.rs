//! End-to-end tests: the built binary and the real chart, on real API servers. `harness` says how to write one.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a test fails by panicking")]

mod harness;

mod admission;
mod change;
mod chart;
mod chart_examples;
mod commands;
mod copies;
mod demo;
mod fleet;
mod monitoring;
mod operation;
mod pages;
mod policies;
mod sandbox;
mod schema;
mod upgrade;
