//! What every part of the syncer needs during one term as leader.

use podshare_api::Scope;
use podshare_runtime::{Client, Events, Health, Process};

use crate::{Args, Metrics, prometheus::Prometheus};

pub struct Context {
    /// Sends nothing once the term is over.
    pub client: Client,
    pub events: Events,
    pub health: Health,
    pub scope: Scope,
    pub args: Args,
    pub metrics: Metrics,
    pub prometheus: Option<Prometheus>,
}

impl Context {
    pub fn new(
        client: Client,
        process: &Process,
        args: &Args,
        metrics: &Metrics,
        prometheus: Option<Prometheus>,
    ) -> Self {
        Self {
            events: Events::new(client.clone()),
            client,
            health: process.health.clone(),
            scope: process.scope.clone(),
            args: args.clone(),
            metrics: metrics.clone(),
            prometheus,
        }
    }
}
