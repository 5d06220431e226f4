//! Whether a syncer leads, to judge by its Lease.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use podshare_api::Timestamp;
use podshare_runtime::{ApiError, LEASE, Resource, lease_duration};
use tokio::time::{Instant, sleep};

use super::Cluster;

/// Longer than a leader takes between renewals, at the default `--lease-duration`.
const RENEWAL: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(500);

impl Cluster {
    /// The syncer that renews the Lease in podshare's `own` namespace.
    pub async fn leader(&self, own: &str) -> Result<Option<String>, ApiError> {
        let address = Resource::LEASE.named(Some(own), LEASE);
        let read = async || Ok::<_, ApiError>(self.client.get::<Lease>(&address).await?.and_then(|lease| lease.spec));
        let holder = |lease: &LeaseSpec| lease.holder_identity.clone().filter(|holder| !holder.is_empty());
        let (start, first) = (Instant::now(), read().await?.unwrap_or_default());
        let age = first.renew_time.as_ref().map(|time| Timestamp::now().duration_since(time.0).unsigned_abs());
        let duration = lease_duration(&first).unwrap_or_default();
        let mut leader = holder(&first).filter(|_| age.is_some_and(|age| age < RENEWAL.max(duration / 3)));
        // The Lease may only look old because this machine's clock is wrong, so wait and see whether it is renewed.
        while leader.is_none() && start.elapsed() < RENEWAL {
            sleep(POLL).await;
            leader = read().await?.filter(|later| later.renew_time != first.renew_time).as_ref().and_then(holder);
        }
        Ok(leader)
    }
}
