//! What every part of the syncer needs during one term as leader.

use std::fmt::Display;

use podshare_api::Scope;
use podshare_runtime::{Backoff, Client, Events, Health, Process};

use crate::{Args, Metrics, index::Index, prometheus::Prometheus, revisions::Shelf};

pub struct Context {
    /// Sends nothing once the term is over.
    pub client: Client,
    pub events: Events,
    pub health: Health,
    pub scope: Scope,
    pub index: Index,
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
            index: Index::new(process.scope.clone()),
            args: args.clone(),
            metrics: metrics.clone(),
            prometheus,
        }
    }

    /// What is stored for the Share or FleetShare with this UID.
    pub fn shelf(&self, uid: &str) -> Shelf {
        Shelf { client: self.client.clone(), namespace: self.scope.own_namespace.clone(), uid: uid.to_owned() }
    }

    /// Tries something that a leader cannot do without until it works. Meanwhile the check `name` fails with the cause.
    pub async fn insist<T, E: Display, F: Future<Output = Result<T, E>>>(
        &self,
        name: &str,
        attempt: impl Fn() -> F,
    ) -> T {
        let (check, mut backoff) = (self.health.check(name), Backoff::default());
        loop {
            match attempt().await {
                Ok(value) => return value,
                Err(error) => check.fail(error),
            }
            backoff.wait().await;
        }
    }
}
