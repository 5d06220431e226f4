//! What a decision is told of a Share's consumers, be they in namespaces or in member clusters.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use derive_more::{AddAssign, SubAssign};
use podshare_api::{FailedWorkload, RestartStatus, Timestamp};

use crate::edits::Edit;

/// The numbers that add up over workloads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, AddAssign, SubAssign)]
pub struct Counts {
    pub total: u32,
    pub outdated: u32,
    pub unhealthy: u32,
    pub restarts: RestartStatus,
    /// Those that count against `maxConcurrentRestarts`.
    pub slots: u32,
    /// Those of them that have failed on the stable revision. The one that may cure them must not wait for their slots.
    pub stable_slots: u32,
    /// Those in later waves that the revision changes.
    pub at_stake: u32,
    /// In the current wave: those that wait for their restart, and those in the middle of it.
    pub waiting: u32,
    pub restarting: u32,
    /// The others there, and each Pod that is ready on the revision, so that a large workload may outlast the deadline.
    pub done: u32,
}

/// What is known of a workload that fails, or did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// It counts for as long as it lasts.
    Present,
    /// It counts until the workload is ready on the revision, whatever else happens.
    Remembered,
    /// The workload is ready, and has yet to stay so through a soak.
    Recovering,
    Recovered,
}

/// All that a decision needs to know of the consumers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    pub counts: Counts,
    pub failures: BTreeMap<FailedWorkload, Failure>,
    /// The first workload that the current wave waits for, and why.
    pub waits_for: Option<String>,
    /// The first that is outdated.
    pub behind: Option<String>,
    /// Since when some workload that the revision changes has been ready on it.
    pub ready_since: Option<Timestamp>,
    /// The edits that workloads in later waves get, and since when workloads have been ready on each edit.
    pub edits_at_stake: BTreeSet<Edit>,
    pub edits_ready: BTreeSet<(Edit, Timestamp)>,
    /// When one last came back from a crash on it.
    pub relapse: Option<Timestamp>,
    /// When time alone may change any of this.
    pub recheck: Option<Timestamp>,
}

impl Summary {
    /// Adds the consumers of a member cluster.
    pub fn add(&mut self, member: Self) {
        self.counts += member.counts;
        self.failures.extend(member.failures);
        self.behind = self.behind.take().or(member.behind);
        self.ready_since = self.ready_since.into_iter().chain(member.ready_since).min();
        self.edits_at_stake.extend(member.edits_at_stake);
        self.edits_ready.extend(member.edits_ready);
    }

    /// The key of the edit at stake that has been tried the least, and since when some workload has been ready on it.
    pub fn least_tried(&self) -> Option<(&Arc<str>, Option<Timestamp>)> {
        let ready_since = |edit: &Edit| {
            let first = self.edits_ready.range((edit.clone(), Timestamp::MIN)..).next();
            first.filter(|(it, _)| it == edit).map(|(_, since)| *since)
        };
        let all = self.edits_at_stake.iter().map(|edit| (&edit.key, ready_since(edit)));
        all.max_by_key(|(_, since)| since.unwrap_or(Timestamp::MAX))
    }
}
