//! How the targets of one Share or FleetShare stand, kept up to date one target at a time.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use derive_more::{AddAssign, SubAssign};
use podshare_api::{ClusterStatus, Revision, Timestamp};

use crate::{check::Verdicts, consumer::Summary, problem::Problem};

/// What one namespace or cluster adds to its Share's status, and to the health of the current wave.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TargetState {
    pub sums: Sums,
    /// The revision that it holds under the present spec.
    pub holds: Option<Revision>,
    /// The revision that it should hold.
    pub assigned: Option<Revision>,
    /// When the certificate that it holds ends.
    pub expiry: Option<Timestamp>,
    /// On the content that it would get, if that differs between targets.
    pub verdicts: Option<Verdicts>,
    pub failure: Option<Arc<Problem>>,
    /// Whether it has no copy, while its Share has no assignment that would bring one.
    pub lacks_copy: bool,
    /// In that case, the name of a copy that it has from an earlier spec.
    pub other_name: Option<Box<str>>,
    /// The first thing here that keeps the wave from being healthy.
    pub waits_for: Option<String>,
    /// Why an unwanted copy here could not be pruned.
    pub prune_problem: Option<String>,
    /// Why its ServiceAccounts are not as the Share wants them. That holds up no copy and no wave.
    pub account_problem: Option<Arc<Problem>>,
    /// Its entry in a FleetShare's status.
    pub cluster: Option<ClusterStatus>,
}

/// The numbers that add up over targets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, AddAssign, SubAssign)]
pub struct Sums {
    pub desired: u32,
    /// Targets with work that needs nobody's help.
    pub busy: u32,
    /// Unwanted copies that still exist.
    pub retained: u32,
    /// Targets that keep what they hold, and hold something else than the revision that is rolled out.
    pub differing: u32,
    /// Targets whose consumers are not known, though the Share follows them.
    pub unseen: u32,
    /// Targets that count in the current wave.
    pub in_wave: u32,
    /// Those of them that the revision changes.
    pub changed: u32,
    /// Targets in the wave that have not been looked at yet.
    pub unknown: u32,
    /// Copies or clusters in the wave that are healthy on the revision.
    pub done: u32,
    /// Those that are not.
    pub waiting: u32,
}

impl TargetState {
    /// Records something that keeps the wave from being healthy.
    pub(crate) fn wait_for(&mut self, what: impl FnOnce() -> String) {
        self.waits_for.get_or_insert_with(what);
        self.sums.waiting += 1;
    }

    /// Whether it has anything to say beyond its numbers.
    fn is_notable(&self) -> bool {
        let Self { failure, waits_for, prune_problem, account_problem, cluster, .. } = self;
        failure.is_some()
            || waits_for.is_some()
            || prune_problem.is_some()
            || account_problem.is_some()
            || cluster.is_some()
            || self.lacks_copy
    }
}

/// How many targets have each value.
pub(crate) type Tally<T> = BTreeMap<T, u32>;

pub(crate) fn tally<T: Ord + Clone>(counts: &mut Tally<T>, value: Option<&T>, by: i32) {
    let Some(value) = value else { return };
    let (value, count) = counts.remove_entry(value).unwrap_or_else(|| (value.clone(), 0));
    counts.extend(count.checked_add_signed(by).filter(|count| *count > 0).map(|count| (value, count)));
}

/// The state of every target, with running totals, so that a change costs the same however many targets there are.
#[derive(Clone, Default)]
pub struct TargetCounts {
    /// The consumers in all of them.
    pub consumers: Summary,
    /// Healthy targets are alike, so neighbours share one allocation.
    targets: BTreeMap<Arc<str>, Arc<TargetState>>,
    sums: Sums,
    holders: Tally<Revision>,
    expiries: Tally<Timestamp>,
    verdicts: Tally<Verdicts>,
    /// The few that fail, wait or are clusters. Status is made from these and the totals alone.
    notable: BTreeMap<Arc<str>, Arc<TargetState>>,
}

impl TargetCounts {
    /// Replaces what is known of one target. The default state takes it out.
    pub fn set(&mut self, name: &Arc<str>, state: TargetState) {
        if let Some(old) = self.targets.remove(name) {
            self.sums -= old.sums;
            self.tally(&old, -1);
            self.notable.remove(name);
        }
        if state == TargetState::default() {
            return;
        }
        self.sums += state.sums;
        self.tally(&state, 1);
        let before = self.targets.range(..name.clone()).next_back();
        let equal = before.into_iter().chain(self.targets.range(name.clone()..).next()).find(|(_, it)| ***it == state);
        let state = equal.map_or_else(|| Arc::new(state), |(_, equal)| equal.clone());
        self.notable.extend(state.is_notable().then(|| (name.clone(), state.clone())));
        self.targets.insert(name.clone(), state);
    }

    fn tally(&mut self, state: &TargetState, by: i32) {
        tally(&mut self.holders, state.holds.as_ref(), by);
        tally(&mut self.expiries, state.expiry.as_ref(), by);
        tally(&mut self.verdicts, state.verdicts.as_ref(), by);
    }

    /// The earliest end of a certificate that any target holds.
    pub fn expiry(&self) -> Option<Timestamp> {
        self.expiries.keys().next().copied()
    }

    /// Some name that the copies have in place of the spec's.
    pub(crate) fn other_name(&self) -> Option<&str> {
        self.notable.values().find_map(|state| state.other_name.as_deref())
    }

    /// The different verdicts that targets have.
    pub(crate) fn verdicts(&self) -> impl Iterator<Item = &Verdicts> {
        self.verdicts.keys()
    }

    /// The names of the targets that should hold this revision.
    pub(crate) fn assigned(&self, revision: Revision) -> BTreeSet<String> {
        self.targets.iter().filter(|(_, it)| it.assigned == Some(revision)).map(|(name, _)| name.to_string()).collect()
    }

    /// The totals.
    pub fn sums(&self) -> Sums {
        self.sums
    }

    /// How many targets hold this revision.
    pub fn holders(&self, revision: Revision) -> u32 {
        self.holders.get(&revision).copied().unwrap_or_default()
    }

    /// The targets that have more to say than their numbers, by name.
    pub fn notable(&self) -> impl Iterator<Item = (&Arc<str>, &TargetState)> + Clone {
        self.notable.iter().map(|(name, state)| (name, &**state))
    }

    /// The names of the targets that fail.
    pub fn failed(&self) -> impl Iterator<Item = &str> {
        self.notable().filter(|(_, state)| state.failure.is_some()).map(|(name, _)| &**name)
    }
}
