//! The admission webhook: an HTTPS server around [`podshare_inject`], which decides from a cache of the cluster.
//!
//! A review goes from `server` through `routes` to `admission`.

mod admission;
mod args;
mod cache;
mod lookup;
mod memory;
mod metrics;
mod refusal;
mod review;
mod routes;
mod server;
mod wait;

use podshare_runtime::Process;

pub use crate::args::Args;
use crate::{admission::Admission, cache::Cache};

/// The default port of `--admin-listen`.
const ADMIN_PORT: u16 = 8080;

/// Runs `podshare webhook` until a signal has come and the last review is answered.
pub async fn run(args: Args) -> anyhow::Result<()> {
    let process = Process::start(&args.runtime, ADMIN_PORT).await?;
    let admission = || Admission::new(&args, &process, Cache::start(&process));
    server::run(&args, &process, || routes::router(admission(), process.shutdown.clone())).await
}
