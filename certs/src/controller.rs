//! The controller that reconciles the Secret, the `caBundle` and the served certificate. Every replica runs it, unelected.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Secret;
use podshare_runtime::{Address, ApiError, Backoff, Check, Client, Process, Query, Resource};
use serde::de::IgnoredAny;

use crate::{
    certificate::{Certificate, CertificateError},
    configuration::{CONFIGURATION, Configuration},
    resolver::Resolver,
    schedule::{Situation, Step, Terms, between},
    store::{SECRET, Store},
};

/// Certificates expire by the wall clock, and a sleep does not notice when that clock jumps.
const LONGEST_SLEEP: Duration = Duration::from_secs(300);
/// If another controller keeps overwriting `caBundle`, this limits how fast we write it back.
const SHORTEST_SLEEP: Duration = Duration::from_millis(50);

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Certificate(#[from] CertificateError),
    #[error("found no MutatingWebhookConfiguration {CONFIGURATION} to take the names from: install podshare's chart")]
    NoNames,
}

pub struct Controller {
    process: Process,
    secret: Address,
    configuration: Address,
    lifetime: Duration,
    resolver: Arc<Resolver>,
    check: Check,
    /// Whether `caBundle` covered the served certificate when we last looked.
    serving_trusted: bool,
    /// The staged certificate, and since when we have seen its CA in `caBundle`.
    staged_trusted: Option<(Terms, SystemTime)>,
}

impl Controller {
    pub fn new(process: &Process, lifetime: Duration, resolver: Arc<Resolver>, check: Check) -> Self {
        Self {
            process: process.clone(),
            secret: Resource::SECRET.named(Some(&process.scope.own_namespace), SECRET),
            configuration: Resource::MUTATING_WEBHOOK_CONFIGURATION.named(None, CONFIGURATION),
            lifetime,
            resolver,
            check,
            serving_trusted: false,
            staged_trusted: None,
        }
    }

    pub async fn run(mut self) {
        // The watches only trigger a reconcile, which reads both objects from the API server. From a cache that lags,
        // a replica could put an old bundle back.
        let watch = |query: Query| {
            self.client().watch(query.metadata_only(), self.process.health.check("certificate"), |_: IgnoredAny| ())
        };
        let mut changes = stream::select(
            watch(Resource::SECRET.within(&self.process.scope.own_namespace).name(SECRET)),
            watch(Resource::MUTATING_WEBHOOK_CONFIGURATION.all().name(CONFIGURATION)),
        )
        .ready_chunks(64);
        let mut backoff = Backoff::default();
        loop {
            let pause = match self.reconcile().await {
                Ok(pause) => {
                    backoff.reset();
                    pause
                }
                Err(error) => {
                    self.report(error);
                    backoff.next_pause()
                }
            };
            if !pause.is_zero() {
                tokio::time::sleep(SHORTEST_SLEEP).await;
                let _ = tokio::time::timeout(pause.saturating_sub(SHORTEST_SLEEP), changes.next()).await;
            }
        }
    }

    /// Takes the step that is due, and returns the time until the next reconcile.
    async fn reconcile(&mut self) -> Result<Duration, Error> {
        // The configuration is read before the Secret, so the Secret's bundle is never older than the `caBundle` that
        // we replace with it.
        let configuration = self.client().get::<Configuration>(&self.configuration).await?.unwrap_or_default();
        let secret = self.client().get::<Secret>(&self.secret).await?;
        let mut store = secret.as_ref().map(Store::read).unwrap_or_default();
        let now = SystemTime::now();
        self.observe(&store, &configuration, now);

        let names = Some(configuration.names()).filter(|names| !names.is_empty());
        let names = names.or_else(|| Some(store.serving.as_ref()?.terms.names.clone())).ok_or(Error::NoNames)?;
        let situation = Situation {
            serving: store.serving.as_ref().map(|serving| &serving.terms),
            staged: store.staged.as_ref().map(|staged| &staged.terms),
            staged_trusted_since: self.staged_trusted.as_ref().map(|(_, since)| *since),
            names: &names,
            lifetime: self.lifetime,
            now,
        };
        match situation.step() {
            Step::WaitUntil(due) => return self.publish(&store, &configuration, due).await,
            Step::Stage => store.stage(&names, now, self.lifetime)?,
            Step::Promote => store.promote(),
            Step::Replace => store.stage(&names, now, self.lifetime).map(|()| store.promote())?,
        }
        match secret {
            Some(_) => self.client().replace::<IgnoredAny>(&self.secret, &store.to_secret(secret)).await?,
            None => self.client().create(&self.secret, &store.to_secret(None)).await?,
        };
        Ok(Duration::ZERO)
    }

    /// Serves what the Secret says, and notes what the API server trusts.
    fn observe(&mut self, store: &Store, configuration: &Configuration, now: SystemTime) {
        let trusted = |certificate: &&Certificate| configuration.bundles().all(|held| certificate.is_trusted_by(held));
        if let Some(serving) = &store.serving {
            self.resolver.set(serving);
        }
        self.serving_trusted = store.serving.as_ref().filter(trusted).is_some();
        self.staged_trusted = store.staged.as_ref().filter(trusted).map(|staged| {
            let earlier = self.staged_trusted.take().filter(|(terms, _)| *terms == staged.terms);
            earlier.unwrap_or_else(|| (staged.terms.clone(), now))
        });
    }

    async fn publish(&self, store: &Store, configuration: &Configuration, due: SystemTime) -> Result<Duration, Error> {
        if let Some(patch) = configuration.patch(&store.bundle) {
            self.client().json_patch::<IgnoredAny>(&self.configuration, &patch).await?;
            tracing::info!("set the caBundle of {}", self.configuration);
        }
        self.check.ok();
        Ok(between(SystemTime::now(), due).min(LONGEST_SLEEP))
    }

    fn report(&self, error: Error) {
        match error {
            // Another replica wrote first, and the watch will trigger a reconcile of what it wrote.
            Error::Api(error) if error.is_conflict() || error.is_already_exists() => {}
            // The served certificate still works. Turning unready over a failed rotation would stop Pod creation.
            error if self.serving_trusted && !self.resolver.is_expired() => self.check.warn(error),
            Error::Api(error) => self.check.report(&error, error.needs_person()),
            error => self.check.fail(error),
        }
    }

    fn client(&self) -> &Client {
        &self.process.client
    }
}
