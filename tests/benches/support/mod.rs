//! What the benchmarks are written with.

mod objects;
mod plot;
mod procfs;
mod report;
mod stage;

pub use std::time::{Duration, Instant};

pub use anyhow::{Context, Result, ensure};
pub use serde_json::{Value, json};

pub use self::{objects::*, plot::Curve, procfs::*, report::*, stage::*};

/// How large a run is.
#[derive(Clone, Copy)]
pub struct Scale {
    pub quick: bool,
}

impl Scale {
    /// A count of objects or samples, given its full size.
    pub fn of(self, full: usize) -> usize {
        if self.quick { full.div_ceil(50) } else { full }
    }

    /// A period, given its full length.
    pub fn seconds(self, full: u64) -> Duration {
        Duration::from_secs(full) / if self.quick { 20 } else { 1 }
    }
}

/// The sides of a comparison, in an order that turns with each round, so that none always goes first.
pub fn in_turn(round: usize, sides: usize) -> impl Iterator<Item = usize> {
    (round..round + sides).map(move |side| side % sides)
}

/// How long some work takes, in milliseconds.
pub fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<f64> {
    let start = Instant::now();
    work()?;
    Ok(millis(start.elapsed()))
}

pub fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}
