//! Runs [`reconcile`](podshare_plan::reconcile::reconcile) for each Share or FleetShare: a task that reads, calls it and writes.
//!
//! It does not know what a target is. It hands each assignment to the [`Targets`], and asks them how they stand.

mod deletion;
mod finalize;
mod manager;
mod sources;
mod status;
mod targets;
mod task;

pub use manager::run;
pub use targets::Targets;
