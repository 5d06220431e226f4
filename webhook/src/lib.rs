//! The admission webhook: an HTTPS [`server`] around [`podshare_inject`], which decides from an index in memory.

mod admission;
mod args;
mod index;
mod metrics;
mod review;
pub mod server;
mod wait;

use podshare_runtime::Process;

pub use crate::args::Args;
use crate::{admission::Admission, index::Index};

/// The default port of `--admin-listen`.
const ADMIN_PORT: u16 = 8080;

/// Runs `podshare webhook` until a signal has come and the last review is answered.
pub async fn run(args: Args) -> anyhow::Result<()> {
    let process = Process::start(&args.runtime, ADMIN_PORT).await?;
    // Bound before any check can pass, so that a ready replica is one that listens.
    let server = server::Server::bind(&args, &process).await?;
    server.run(Admission::new(&args, &process, Index::follow(&process))).await;
    Ok(())
}
