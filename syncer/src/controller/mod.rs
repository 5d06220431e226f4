//! Runs [`reconcile`](podshare_plan::reconcile::reconcile) for each Share or FleetShare: a task that reads, calls it and writes.
//!
//! It does not know what a target is. It hands each assignment to the [`Targets`], and asks them how they stand.

mod deletion;
mod finalize;
mod manager;
mod pace;
mod revisions;
mod sources;
mod status;
mod targets;
mod task;

pub use manager::run;
pub use targets::Targets;
use tokio::sync::Semaphore;

/// How many tasks may call the API server at once, however many Shares there are.
static CALLERS: Semaphore = Semaphore::const_new(12);

/// Makes some calls once it is this task's turn.
async fn in_turn<T>(calls: impl Future<Output = T>) -> T {
    let _turn = CALLERS.acquire().await;
    calls.await
}
