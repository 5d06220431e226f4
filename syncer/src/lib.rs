//! `podshare syncer`: keeps copies in their namespaces, and rolls changes out.
//!
//! The [`controller`] reconciles each Share and FleetShare. [`namespaces`] and [`clusters`] write what it assigns, and
//! tell it how the targets stand. Every decision is made in `podshare-plan`.

mod args;
mod budget;
mod clusters;
pub mod consumers;
mod context;
mod controller;
mod digest_key;
pub mod events;
mod index;
mod metrics;
mod namespaces;
mod objects;
mod prometheus;
pub mod store;
pub mod usage;

use std::sync::Arc;

use futures::future::OptionFuture;
use podshare_runtime::{Election, Process, Resource};

pub use args::Args;
use context::Context;
use metrics::Metrics;

/// Runs until a signal. It outlives API errors and a lost Lease, because its Pod also serves the webhook.
pub async fn run(args: Args) -> anyhow::Result<()> {
    let process = Process::start(&args.runtime, 8081).await?;
    let prometheus = prometheus::Prometheus::new(&args)?;
    let metrics = Metrics::register(&process.metrics);
    let election = Election::new(&process, args.lease_duration)?;
    while !process.shutdown.is_cancelled() {
        let term = election.lead().await;
        let context = Context {
            client: term.client.clone(),
            events: events::Events::new(term.client.clone()),
            health: process.health.clone(),
            scope: process.scope.clone(),
            index: index::Index::new(process.scope.clone()),
            objects: objects::Objects::default(),
            contents: store::Contents::default(),
            predecessors: store::Predecessors::default(),
            budget: budget::Budget::new(args.write_budget, metrics.budget_waits.clone()),
            args: args.clone(),
            metrics: metrics.clone(),
            prometheus: prometheus.clone(),
        };
        // Everything that a leader knows is dropped with its term, and read again by the next.
        term.ended.run_until_cancelled(process.shutdown.run_until_cancelled(lead(Arc::new(context)))).await;
        term.ended.cancelled().await;
    }
    Ok(())
}

async fn lead(context: Arc<Context>) {
    let key = digest_key::obtain(&context).await;
    let histories =
        context.insist("revisions", || store::read_all(&context.client, &context.scope.own_namespace)).await;
    histories.values().for_each(|history| history.add_to(&mut context.index.lock()));
    let (of_shares, of_fleets) = histories.into_iter().partition(|(_, it)| it.owner.kind == Resource::SHARE.kind);
    let hub =
        OptionFuture::from(context.args.fleet.then(|| clusters::run(context.clone(), key.key.clone(), of_fleets)));
    tokio::join!(namespaces::run(context.clone(), key, of_shares), hub, objects::run(&context));
}
