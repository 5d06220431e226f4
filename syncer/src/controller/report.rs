//! Writes one object's status, at most once a second, and tells of its changes in Events and metrics.

use std::time::{Duration, Instant};

use podshare_api::{FleetShareStatus, Object, Phase, ShareStatus};
use podshare_plan::{copy::is_newer, status::NO_TARGETS};
use podshare_runtime::{ApiError, EventType, Resource};

use super::{Identity, Snapshot};
use crate::{Context, Metrics, metrics::Contribution};

const INTERVAL: Duration = Duration::from_secs(1);
/// How long a new leader may take to look at every target, before it reports that it has not.
const FIRST_LOOK: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Report {
    /// What the API server holds, at `version`.
    pub stored: FleetShareStatus,
    version: String,
    last_write: Option<Instant>,
    /// Since when there has been something to write.
    behind_since: Option<Instant>,
    /// Whether the stored status has ever been this leader's own view.
    caught_up: bool,
    gauges: Vec<Contribution>,
}

impl Report {
    /// Takes note of what the watch saw, unless that is from before our own last write.
    pub fn saw<S>(&mut self, snapshot: &Snapshot<S>) {
        if self.last_write.is_none_or(|at| at.elapsed() > INTERVAL * 60) || is_newer(&snapshot.version, &self.version) {
            (self.stored, self.version) = (snapshot.status.clone(), snapshot.version.clone());
        }
    }

    /// Writes the status if it is news, or else says how long that must wait.
    ///
    /// A `fleeting` one waits a little for its successor: most work is done before anybody could read of it.
    pub async fn publish(
        &mut self,
        context: &Context,
        identity: &Identity,
        status: FleetShareStatus,
        fleeting: bool,
    ) -> Result<Option<Duration>, ApiError> {
        self.gauges = gauges(&context.metrics, identity.resource, &status.summary);
        if status == self.stored {
            (self.behind_since, self.caught_up) = (None, true);
            return Ok(None);
        }
        let behind_since = *self.behind_since.get_or_insert_with(Instant::now);
        let subject = |status: &FleetShareStatus| (status.summary.observed_generation, status.summary.revision);
        let is_first_look = !self.caught_up && subject(&status) == subject(&self.stored);
        let patience = if is_first_look { FIRST_LOOK } else { INTERVAL };
        let not_before = self.last_write.map(|at| at + INTERVAL).max(fleeting.then_some(behind_since + patience));
        if let Some(wait) = not_before.and_then(|time| time.checked_duration_since(Instant::now())) {
            return Ok(Some(wait));
        }
        let address = identity.resource.named(None, &identity.name);
        // A decision made on an older spec, or by an older leader, must not be stored.
        let written: Object = context.client.replace_status(&address, &self.version, &status).await?;
        announce(context, identity, &self.stored.summary, &status.summary);
        (self.stored, self.version) = (status, written.metadata.resource_version.unwrap_or_default());
        (self.last_write, self.behind_since, self.caught_up) = (Some(Instant::now()), None, true);
        Ok(None)
    }
}

/// Publishes an Event about the object, and logs it.
pub fn tell(context: &Context, identity: &Identity, kind: EventType, reason: &str, message: &str) {
    let (object, name) = (identity.resource.kind, &*identity.name);
    match kind {
        EventType::Normal => tracing::info!(object, name, reason, "{}", message.escape_debug()),
        EventType::Warning => tracing::warn!(object, name, reason, "{}", message.escape_debug()),
    }
    context.events.publish(identity.reference(), kind, reason, message);
}

fn announce(context: &Context, identity: &Identity, before: &ShareStatus, after: &ShareStatus) {
    if let Some(now) = after.stall().filter(|now| before.stall().is_none_or(|then| then.reason != now.reason)) {
        tell(context, identity, EventType::Warning, &now.reason, &now.message);
    }
    // A spec that cannot be decoded has no kind, and nothing is known of its targets.
    if before.desired > 0 && after.desired == 0 && after.kind.is_some() {
        let message =
            format!("its targets went from {} to none; if that is not meant, check the selectors", before.desired);
        tell(context, identity, EventType::Warning, NO_TARGETS, &message);
    }
    let step = |status: &ShareStatus| status.rollout.as_ref().map(|it| (it.phase, it.revision, it.wave.clone()));
    let Some(rollout) = after.rollout.as_ref().filter(|_| step(before) != step(after)) else { return };
    let (revision, wave) = (rollout.revision, &rollout.wave);
    let message = match rollout.phase {
        Phase::Halted | Phase::RolledBack => return,
        Phase::Progressing => format!("revision {revision} goes to wave {wave}"),
        Phase::Complete => format!("revision {revision} is rolled out"),
        Phase::AwaitingApproval | Phase::Paused => rollout.message.clone(),
    };
    tell(context, identity, EventType::Normal, rollout.phase.as_str(), &message);
}

fn gauges(metrics: &Metrics, resource: Resource, status: &ShareStatus) -> Vec<Contribution> {
    let state = if status.stall().is_some() {
        "stalled"
    } else if status.is_ready() {
        "ready"
    } else {
        "progressing"
    };
    let kind = ("kind", resource.kind);
    let share = Contribution::new(&metrics.shares, [kind, ("state", state)], 1);
    let phase =
        status.rollout.iter().map(|it| Contribution::new(&metrics.rollouts, [kind, ("phase", it.phase.as_str())], 1));
    let pending = status.desired.saturating_sub(status.succeeded + status.failed);
    let copies = [("current", status.succeeded), ("pending", pending), ("failed", status.failed)];
    let copies = copies.into_iter().filter(|_| resource == Resource::SHARE);
    let copies = copies.map(|(state, count)| Contribution::new(&metrics.copies, [("state", state)], count));
    copies.chain(phase).chain([share]).collect()
}
