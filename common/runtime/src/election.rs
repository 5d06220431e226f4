//! Leader election by the Lease `podshare`.
//!
//! Written by hand because kube has no election, and kube-lease-manager goes on leading while it cannot reach the API
//! server. The end-to-end test `a_thawed_leader_writes_no_more_and_a_dead_one_is_replaced` shows the need: a leader
//! must stop writing by its own clock.
//!
//! No clock is compared with another machine's. A standby takes over once it has seen the Lease unchanged for its
//! duration; the leader stops writing a little sooner, counted from before it sent its last renewal.
//! When somebody deletes or edits the Lease, its holder may still be writing. So the leader watches the Lease to learn
//! of that at once, and a standby that saw the Lease deleted waits for the full duration.
//!
//! The election has a thread and connections of its own, so that a renewal never waits behind other work.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
    jiff::Timestamp,
};
use parking_lot::Mutex;
use podshare_api::is_newer;
use prometheus_client::metrics::gauge::Gauge;
use tokio::{
    runtime::{Builder, Runtime},
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{Address, ApiError, Change, Check, Client, Process, Resource, claim::Claim, replicas};

/// The Lease's name, in podshare's namespace.
pub const LEASE: &str = "podshare";
/// No syncer asks for a longer Lease.
pub const LONGEST_LEASE: Duration = Duration::from_secs(3600);

/// How long a Lease lasts without a renewal, if that is a time which a syncer could have asked for.
pub fn lease_duration(spec: &LeaseSpec) -> Option<Duration> {
    Some(Duration::from_secs(spec.lease_duration_seconds?.try_into().ok()?)).filter(|it| *it <= LONGEST_LEASE)
}

/// One replica's part in the election.
#[derive(Clone)]
pub struct Election {
    process: Process,
    runtime: &'static Runtime,
    client: Client,
    lease: Address,
    /// The Lease's `resourceVersion` after this term's last renewal.
    renewed: Arc<Mutex<String>>,
    identity: String,
    duration: Duration,
    check: Check,
    /// Logs, once, why this replica leaves the Lease alone.
    waiting: Check,
    leader: Gauge,
}

/// An unbroken time as leader.
pub struct Term {
    /// Sends nothing once the claim on the Lease has run out.
    pub client: Client,
    /// Cancelled when the Lease is lost. On shutdown, cancelled once the Lease is released: wait for it, then exit.
    pub ended: CancellationToken,
}

/// Another replica's Lease, as we last saw it.
struct Sighting {
    holder: String,
    /// `None` once it has been deleted.
    version: Option<String>,
    /// When we first saw that version.
    since: Instant,
    granted: Duration,
}

impl Election {
    /// Adds the readiness check and the gauge `podshare_leader`. Nothing is sent before [`Self::lead`].
    pub fn new(process: &Process, duration: Duration) -> anyhow::Result<Self> {
        // It lasts as long as the process, and a runtime may not be dropped inside another.
        let runtime = Box::leak(Box::new(Builder::new_multi_thread().worker_threads(1).enable_all().build()?));
        let _entered = runtime.enter();
        // The identity gets a random suffix: a restarted container keeps its host name, but must win the Lease anew.
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| LEASE.to_owned());
        Ok(Self {
            process: process.clone(),
            runtime,
            renewed: Arc::default(),
            client: process.client.with_own_connections()?.with_deadline((duration / 4).max(Duration::from_secs(2))),
            lease: Resource::LEASE.named(Some(&process.scope.own_namespace), LEASE),
            identity: format!("{host}_{:08x}", fastrand::u32(..)),
            duration,
            check: process.health.check("lease"),
            waiting: Check::detached(),
            leader: process.metrics.register("leader", "1 while this syncer holds the Lease", Gauge::default()),
        })
    }

    /// Waits until this replica leads. On shutdown it returns a term that has already ended.
    pub async fn lead(&self) -> Term {
        let campaign = self.process.shutdown.clone().run_until_cancelled_owned(self.clone().campaign());
        let won = self.runtime.spawn(campaign).await.ok().flatten();
        let claim = Arc::new(Claim::until(won.unwrap_or_else(Instant::now)));
        let term = Term { client: self.process.client.while_holding(claim.clone()), ended: CancellationToken::new() };
        if won.is_some() {
            self.runtime.spawn(self.clone().hold(claim, term.ended.clone()));
        } else {
            term.ended.cancel();
        }
        term
    }

    async fn campaign(self) -> Instant {
        self.renewed.lock().clear();
        let mut sighting = None;
        loop {
            match self.try_claim(&mut sighting).await {
                Ok(Some(end)) => {
                    self.check.ok();
                    return end;
                }
                Ok(None) => self.check.ok(),
                Err(error) if error.is_conflict() || error.is_already_exists() => self.check.ok(),
                Err(error) => self.check.report(&error, error.needs_person()),
            }
            sleep(self.retry_period()).await;
        }
    }

    async fn hold(self, claim: Arc<Claim>, ended: CancellationToken) {
        tracing::info!(identity = self.identity, "leading");
        self.leader.set(1);
        let resigned = tokio::select! {
            () = self.keep_renewing(&claim) => false,
            () = claim.given_up() => false,
            () = self.process.shutdown.cancelled() => true,
            () = ended.cancelled() => true,
        };
        claim.move_to(Instant::now());
        self.leader.set(0);
        if !resigned {
            tracing::warn!("lost the Lease; standing by");
        } else if let Err(error) = self.release().await {
            tracing::warn!("{error}; another replica takes over when the Lease runs out");
        }
        ended.cancel();
    }

    /// Returns when the claim has run out or another replica holds the Lease.
    async fn keep_renewing(&self, claim: &Claim) {
        let mut pause = self.duration / 5;
        let (election, query) = (self.clone(), Resource::LEASE.within(&self.process.scope.own_namespace).name(LEASE));
        let is_ours = move |lease: Lease| lease.spec.is_some_and(|spec| election.is_holder(&spec));
        let changes = self.client.watch(query, Check::detached(), is_ours);
        let is_expected =
            |change: &Change<bool>| *change == Change::Applied(true) || *change == Change::Listed(vec![true]);
        let mut surprises = changes.filter(|change| std::future::ready(!is_expected(change)));
        while claim.holds() {
            let renewal = async {
                let _woken = timeout(pause, surprises.next()).await;
                self.try_claim(&mut None).await
            };
            let outcome = tokio::select! {
                biased;
                () = sleep_until(claim.end()) => return,
                outcome = renewal => outcome,
            };
            match outcome {
                Ok(Some(end)) => {
                    claim.move_to(end);
                    self.check.ok();
                    pause = self.duration / 5;
                }
                Ok(None) => return,
                Err(error) => {
                    self.check.report(&error, error.needs_person());
                    pause = self.retry_period();
                }
            }
        }
    }

    /// Takes or renews the Lease, unless another holds it. Gives the end of the claim.
    async fn try_claim(&self, sighting: &mut Option<Sighting>) -> Result<Option<Instant>, ApiError> {
        let end = Instant::now() + self.duration * 4 / 5;
        let lease = self.client.get::<Lease>(&self.lease).await?;
        let version = lease.as_ref().and_then(|lease| lease.metadata.resource_version.as_deref());
        if version.is_some_and(|version| is_newer(&self.renewed.lock(), version)) {
            tracing::warn!("the Lease has gone back in time, as after a restore of etcd; reading everything again");
            return Ok(None);
        }
        self.observe(lease.as_ref(), sighting);
        if let Some(Sighting { holder, since, granted, .. }) = sighting
            && (since.elapsed() < *granted || !self.may_succeed(holder).await)
        {
            return Ok(None);
        }
        let exists = lease.is_some();
        let Lease { metadata, spec } = lease.unwrap_or_default();
        let metadata = ObjectMeta { name: Some(LEASE.to_owned()), ..metadata };
        let lease = Lease { metadata, spec: Some(self.claimed(spec.unwrap_or_default())) };
        let stored: Result<Lease, _> = match exists {
            true => self.client.replace(&self.lease, &lease).await,
            false => self.client.create(&self.lease, &lease).await,
        };
        *self.renewed.lock() = stored?.metadata.resource_version.unwrap_or_default();
        Ok(Some(end))
    }

    /// Notes which other replica may still be leading, if any.
    fn observe(&self, lease: Option<&Lease>, sighting: &mut Option<Sighting>) {
        let version = lease.and_then(|lease| lease.metadata.resource_version.clone());
        if sighting.as_ref().is_some_and(|earlier| earlier.version == version) {
            return;
        }
        let since = Instant::now();
        *sighting = match lease {
            None => sighting.take().map(|earlier| Sighting { version, since, ..earlier }),
            Some(lease) => {
                let spec = lease.spec.clone().unwrap_or_default();
                let granted = lease_duration(&spec).unwrap_or(self.duration);
                let holder = spec.holder_identity.filter(|holder| !holder.is_empty() && *holder != self.identity);
                holder.map(|holder| Sighting { holder, version, since, granted })
            }
        };
    }

    /// Whether to take over from a holder that stopped renewing; [`replicas`] says when not to. If the Pods cannot be
    /// listed, the answer is yes.
    async fn may_succeed(&self, holder: &str) -> bool {
        let replicas = replicas::list(&self.client, &self.process.scope.own_namespace).await.unwrap_or_default();
        let must_wait = replicas::must_stand_by(&replicas, pod_of(&self.identity), pod_of(holder));
        if must_wait {
            self.waiting.warn(format!(
                "the syncer of {} crashed as leader; standing by until another replica is ready",
                pod_of(holder)
            ));
        } else {
            self.waiting.ok();
        }
        !must_wait
    }

    fn claimed(&self, mut spec: LeaseSpec) -> LeaseSpec {
        let now = Some(MicroTime(Timestamp::now()));
        if !self.is_holder(&spec) {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time = now.clone();
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        LeaseSpec { renew_time: now, lease_duration_seconds: self.duration.as_secs().try_into().ok(), ..spec }
    }

    async fn release(&self) -> Result<(), ApiError> {
        let Some(mut lease) = self.client.get::<Lease>(&self.lease).await? else { return Ok(()) };
        if let Some(spec) = lease.spec.as_mut().filter(|spec| self.is_holder(spec)) {
            spec.holder_identity = None;
            self.client.replace::<Lease>(&self.lease, &lease).await?;
            tracing::info!("released the Lease");
        }
        Ok(())
    }

    fn is_holder(&self, spec: &LeaseSpec) -> bool {
        spec.holder_identity.as_ref() == Some(&self.identity)
    }

    fn retry_period(&self) -> Duration {
        (self.duration / 15).max(Duration::from_millis(200))
    }
}

fn pod_of(identity: &str) -> &str {
    identity.rsplit_once('_').map_or(identity, |(pod, _)| pod)
}
