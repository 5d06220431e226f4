//! What every part of the syncer needs during one term as leader.

use std::fmt::Display;

use podshare_api::Scope;
use podshare_plan::share::Identity;
use podshare_runtime::{Backoff, Client, Health};

use crate::{
    args::Args,
    budget::Budget,
    events::Events,
    index::Index,
    metrics::Metrics,
    objects::Objects,
    prometheus::Prometheus,
    store::{Contents, Predecessors, Store},
};

pub struct Context {
    /// Sends nothing once the term is over.
    pub client: Client,
    pub events: Events,
    pub health: Health,
    pub scope: Scope,
    pub index: Index,
    pub objects: Objects,
    pub contents: Contents,
    pub predecessors: Predecessors,
    pub budget: Budget,
    pub args: Args,
    pub metrics: Metrics,
    pub prometheus: Option<Prometheus>,
}

impl Context {
    /// Where the history of a Share or FleetShare is kept.
    pub fn store(&self, share: &Identity) -> Store {
        Store::new(&self.client, &self.scope.own_namespace, &share.uid)
    }

    /// Tries something that a leader cannot do without until it works. Meanwhile the check `name` fails with the cause.
    pub async fn insist<T, E: Display, F: Future<Output = Result<T, E>>>(
        &self,
        name: &str,
        attempt: impl Fn() -> F,
    ) -> T {
        let check = self.health.check(name);
        Backoff::insist(attempt, |error| check.fail(error)).await
    }
}
