//! Writes one object's status, at most once a second, and keeps the metrics that sum over all statuses.

use std::time::{Duration, Instant};

use podshare_api::{FleetShareStatus, Object, ShareStatus, is_newer};
use podshare_plan::{event::Event, share::AnyShare};
use podshare_runtime::{ApiError, Resource};

use super::in_turn;
use crate::{
    context::Context,
    metrics::{Contribution, Entry, Metrics},
};

const INTERVAL: Duration = Duration::from_secs(1);
/// How long a new leader may take to look at every target, before its status says that some are not done.
const FIRST_LOOK: Duration = Duration::from_secs(10);

pub struct StatusWriter {
    resource: Resource,
    last_write: Option<Instant>,
    /// Since when there has been something to write.
    behind_since: Option<Instant>,
    /// Whether the stored status has ever been this leader's own view.
    caught_up: bool,
    gauges: Vec<Contribution>,
    expiry: Option<Entry>,
}

impl StatusWriter {
    pub fn new(resource: Resource) -> Self {
        Self { resource, last_write: None, behind_since: None, caught_up: false, gauges: Vec::new(), expiry: None }
    }

    /// Replaces `share` with what its watch saw, unless the watch has yet to deliver our own recent write.
    pub fn catch_up(&self, share: &mut AnyShare, watched: &AnyShare) {
        let wrote_lately = self.last_write.is_some_and(|at| at.elapsed() < INTERVAL * 60);
        if !wrote_lately || is_newer(&watched.resource_version, &share.resource_version) {
            share.clone_from(watched);
        }
    }

    /// Stores the status in `share` and in the API, and publishes its Events, or else says how long that must wait.
    ///
    /// A transient status waits a little for its successor: most work is done before anybody could read of it.
    pub async fn write(
        &mut self,
        context: &Context,
        share: &mut AnyShare,
        status: FleetShareStatus,
        is_transient: bool,
        events: Vec<Event>,
    ) -> Result<Option<Duration>, ApiError> {
        self.gauges = gauges(&context.metrics, self.resource, &status.summary);
        self.expiry = status.summary.expires_at.as_ref().map(|time| context.metrics.expiry.enter(time.0.as_second()));
        if status != share.status {
            let behind_since = *self.behind_since.get_or_insert_with(Instant::now);
            let subject = |status: &FleetShareStatus| (status.summary.observed_generation, status.summary.revision);
            let is_first_look = !self.caught_up && subject(&status) == subject(&share.status);
            let patience = if is_first_look { FIRST_LOOK } else { INTERVAL };
            let not_before =
                self.last_write.map(|at| at + INTERVAL).max(is_transient.then_some(behind_since + patience));
            if let Some(wait) = not_before.and_then(|time| time.checked_duration_since(Instant::now())) {
                return Ok(Some(wait));
            }
            let address = self.resource.named(None, &share.id.name);
            // The resourceVersion keeps out a decision that was made on an older spec, or by an older leader.
            let written: Object =
                in_turn(context.client.replace_status(&address, &share.resource_version, &status)).await?;
            events.iter().for_each(|event| context.events.publish(&share.id, event));
            (share.status, share.resource_version) = (status, written.metadata.resource_version.unwrap_or_default());
            self.last_write = Some(Instant::now());
        }
        (self.behind_since, self.caught_up) = (None, true);
        Ok(None)
    }
}

fn gauges(metrics: &Metrics, resource: Resource, status: &ShareStatus) -> Vec<Contribution> {
    let state = if status.stall().is_some() {
        "stalled"
    } else if status.is_ready() {
        "ready"
    } else {
        "progressing"
    };
    let share = Contribution::new(&metrics.shares, [("kind", resource.kind), ("state", state)], 1);
    let phase = status.rollout.iter().map(|it| [("kind", resource.kind.into()), ("phase", it.phase.to_string())]);
    let phase = phase.map(|labels| Contribution::new(&metrics.rollouts, labels, 1));
    let pending = status.desired.saturating_sub(status.succeeded + status.failed);
    let copies = [("current", status.succeeded), ("pending", pending), ("failed", status.failed)];
    let copies = copies.into_iter().filter(|_| resource == Resource::SHARE);
    let copies = copies.map(|(state, count)| Contribution::new(&metrics.copies, [("state", state)], count));
    let pin = status.holds_back_edit().then(|| Contribution::new(&metrics.held_back, [("kind", resource.kind)], 1));
    copies.chain(phase).chain(pin).chain([share]).collect()
}
