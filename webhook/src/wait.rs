//! Holds a Pod until its copies exist: once for each namespace and Share, and only for so many Pods.

use std::time::Duration;

use parking_lot::Mutex;
use podshare_inject::Rule;
use prometheus_client::metrics::{counter::Counter, gauge::Gauge};
use tokio::time::{Instant, timeout_at};

use crate::{cache::Cache, metrics::outcomes};

/// Each waiting Pod takes up one of the requests that the API server handles at a time.
const MOST_WAITERS: i64 = 128;
/// The limit while the syncer seems down. Each waiting Pod blocks one of the ReplicaSet controller's five workers.
const MOST_WAITERS_WHEN_STALLED: i64 = 2;

/// The waits of all reviews.
pub struct Waiting {
    wait: Duration,
    waiters: Gauge,
    /// Held from checking `waiters` to raising it, so that Pods that come together cannot pass the limit.
    beginning: Mutex<()>,
    arrived: Counter,
    timed_out: Counter,
    not_waited: Counter,
}

/// Counts as a waiting Pod until it is dropped, which also happens when the API server hangs up.
struct Waiter<'a>(&'a Gauge);

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.0.dec();
    }
}

impl Waiting {
    /// Waits of this length, with their metrics.
    pub fn new(wait: Duration, registry: &podshare_runtime::Metrics) -> Self {
        let (help, values) = ("Reviews that found a copy missing", ["arrived", "timed_out", "not_waited"]);
        let [arrived, timed_out, not_waited] = outcomes(registry, "copy_waits", help, values);
        let waiters = registry.register("copy_waiters", "Pods that are waiting for a copy", Gauge::default());
        Self { wait, waiters, beginning: Mutex::new(()), arrived, timed_out, not_waited }
    }

    /// Returns when each of these Shares has its copy in the namespace, is known not to get one, or has had its wait.
    pub async fn for_copies(&self, cache: &Cache, namespace: &str, missing: &[Rule]) {
        let Some((_waiter, deadlines)) = self.begin(cache, namespace, missing) else {
            self.not_waited.inc();
            return;
        };
        let mut arrived = true;
        for (rule, deadline) in deadlines {
            arrived &= timeout_at(deadline, cache.copy_settled(namespace, rule)).await.is_ok();
        }
        if arrived {
            self.arrived.inc();
        } else {
            self.timed_out.inc();
            cache.mark_stalled();
            tracing::warn!(
                namespace,
                "a copy did not come within --copy-wait; check the syncer and the Shares' status"
            );
        }
    }

    /// Counts the Pod as a waiter, and gives its deadlines. `None` if too many wait, or all its waits have run out.
    fn begin<'r>(
        &self,
        cache: &Cache,
        namespace: &str,
        missing: &'r [Rule],
    ) -> Option<(Waiter<'_>, Vec<(&'r Rule, Instant)>)> {
        let _beginning = self.beginning.lock();
        if self.waiters.get() >= if cache.is_stalled() { MOST_WAITERS_WHEN_STALLED } else { MOST_WAITERS } {
            return None;
        }
        let deadline = |rule| Some((rule, cache.wait_deadline(namespace, rule, self.wait)?));
        let mut deadlines: Vec<_> = missing.iter().filter_map(deadline).collect();
        let all_arrived = deadlines.is_empty();
        deadlines.retain(|(_, deadline)| *deadline > Instant::now());
        (all_arrived || !deadlines.is_empty()).then(|| {
            self.waiters.inc();
            (Waiter(&self.waiters), deadlines)
        })
    }
}
