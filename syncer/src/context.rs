//! What every part of the syncer needs during one term as leader.

use std::fmt::Display;

use k8s_openapi::api::core::v1::ObjectReference;
use podshare_api::{Scope, names};
use podshare_plan::{event::Event, share::Identity};
use podshare_runtime::{Backoff, Client, EventType, Events, Health, Process};

use crate::{args::Args, index::Index, metrics::Metrics, prometheus::Prometheus, store::Store};

pub struct Context {
    /// Sends nothing once the term is over.
    pub client: Client,
    events: Events,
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

    /// Where the history of a Share or FleetShare is kept.
    pub fn store(&self, share: &Identity) -> Store {
        Store::new(&self.client, &self.scope.own_namespace, &share.uid)
    }

    /// Publishes an Event about a Share or FleetShare, and logs it.
    pub fn publish(&self, Identity { kind, name, uid }: &Identity, Event { is_warning, reason, message }: &Event) {
        if *is_warning {
            tracing::warn!(object = kind, name = &**name, reason, "{}", message.escape_debug());
        } else {
            tracing::info!(object = kind, name = &**name, reason, "{}", message.escape_debug());
        }
        let [api_version, kind, name, uid] = [names::API_VERSION, kind, name, uid].map(|text| Some(text.to_owned()));
        let about = ObjectReference { api_version, kind, name, uid, ..ObjectReference::default() };
        self.events.publish(about, if *is_warning { EventType::Warning } else { EventType::Normal }, reason, message);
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
