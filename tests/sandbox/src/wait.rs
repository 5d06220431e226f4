//! Waiting for a condition, with a deadline.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

/// The usual deadline. It is long because it costs nothing when things work, and a loaded machine is slow.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Repeats `attempt` until it succeeds. Past [`PATIENCE`], the error names `what` and holds the last failure.
pub fn wait_for<T>(what: &str, attempt: impl FnMut() -> Result<T>) -> Result<T> {
    wait_within(PATIENCE, what, attempt)
}

/// [`wait_for`] with another deadline.
pub fn wait_within<T>(limit: Duration, what: &str, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        match attempt() {
            Err(_) if start.elapsed() < limit => {
                sleep((start.elapsed() / 10).clamp(Duration::from_millis(20), Duration::from_millis(400)));
            }
            outcome => return outcome.with_context(|| format!("waited {limit:?} in vain for {what}")),
        }
    }
}
