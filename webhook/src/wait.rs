//! Holds a Pod until its copies exist: once for each namespace and Share, and only for so many Pods.

use std::time::Duration;

use podshare_inject::Rule;
use prometheus_client::metrics::{counter::Counter, gauge::Gauge};
use tokio::time::{Instant, timeout_at};

use crate::{
    index::{Index, View},
    metrics::outcomes,
};

/// A waiting Pod holds one of the API server's seats.
const MOST_WAITERS: i64 = 128;
/// While no copy comes at all. The ReplicaSet controller has five workers, and a waiting Pod holds one.
const MOST_WAITERS_WHEN_STALLED: i64 = 2;

/// The waits of all reviews.
pub struct Waiting {
    wait: Duration,
    waiters: Gauge,
    arrived: Counter,
    timed_out: Counter,
    not_waited: Counter,
}

/// A place among the waiters, given back also when the client hangs up.
struct Seat<'a>(&'a Gauge);

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        self.0.dec();
    }
}

impl Waiting {
    /// Waits of this length, with their metrics.
    pub fn new(wait: Duration, registry: &podshare_runtime::Metrics) -> Self {
        let [arrived, timed_out, not_waited] = outcomes(
            registry,
            "copy_waits",
            "Reviews that found a copy missing",
            ["arrived", "timed_out", "not_waited"],
        );
        let waiters = Gauge::default();
        registry.register("copy_waiters", "Pods that are waiting for a copy", waiters.clone());
        Self { wait, waiters, arrived, timed_out, not_waited }
    }

    /// Returns when each of these Shares has its copy in the namespace, is known not to get one, or has had its wait.
    pub async fn for_copies(&self, index: &Index, namespace: &str, missing: &[Rule]) {
        let Some((_seat, deadlines)) = self.begin(&mut index.write(), namespace, missing) else {
            self.not_waited.inc();
            return;
        };
        let mut arrived = true;
        for (rule, deadline) in deadlines {
            arrived &= timeout_at(deadline, index.until(|view| !view.awaits(namespace, rule))).await.is_ok();
        }
        if arrived {
            self.arrived.inc();
        } else {
            self.timed_out.inc();
            index.write().absent.stalled = true;
            tracing::warn!(
                namespace,
                "a copy did not come within --copy-wait; check the syncer and the Shares' status"
            );
        }
    }

    fn begin<'r>(
        &self,
        view: &mut View,
        namespace: &str,
        missing: &'r [Rule],
    ) -> Option<(Seat<'_>, Vec<(&'r Rule, Instant)>)> {
        let most = if view.absent.stalled { MOST_WAITERS_WHEN_STALLED } else { MOST_WAITERS };
        if self.waiters.get() >= most {
            return None;
        }
        let awaited: Vec<_> = missing.iter().filter(|rule| view.awaits(namespace, rule)).collect();
        let all_arrived = awaited.is_empty();
        let deadlines = awaited.into_iter().map(|rule| (rule, view.absent.deadline(namespace, rule, self.wait)));
        let deadlines: Vec<_> = deadlines.filter(|(_, deadline)| *deadline > Instant::now()).collect();
        (all_arrived || !deadlines.is_empty()).then(|| {
            self.waiters.inc();
            (Seat(&self.waiters), deadlines)
        })
    }
}
