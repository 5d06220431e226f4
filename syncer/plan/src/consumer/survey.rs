//! How all consumers of one Share stand, kept up to date one workload at a time.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use podshare_api::{FailedWorkload, RestartStatus, Revision, Timestamp, Wave, names::REST_WAVE};

use super::{Counts, Current, Failure, Finding, Index, Key, State, Summary, recent::Recent};
use crate::{
    counts::{Tally, tally},
    edits::Edit,
};

/// The sets of workloads that are gone through, or of which the first is named.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Set {
    /// Those that need a write.
    Due,
    Awaited,
    Failing,
    Outdated,
}

/// A finding, with what it adds to the totals where it stands.
#[derive(Clone, PartialEq)]
struct Entry {
    finding: Finding,
    counts: Counts,
    ready_since: Option<Timestamp>,
    relapse: Option<Timestamp>,
    edits: Box<[Edit]>,
}

impl Entry {
    fn new(mut finding: Finding, copy: &Current) -> Self {
        // Between rollouts nobody asks for proof, and without these times most findings are equal.
        if copy.settings.revision == copy.settings.stable && copy.settings.failed.is_empty() && copy.memory.is_none() {
            (finding.ready_since, finding.relapse) = (None, None);
        }
        let Finding { state, is_due, is_changed, is_tried, .. } = finding;
        let is_in_wave = copy.wave_start.is_some();
        let waits = is_due && !finding.is_denied;
        let is_blocked = state == State::Blocked && is_in_wave && copy.wave.as_deref() != Some(REST_WAVE);
        let is_unhealthy = state == State::Failed || is_blocked;
        let is_done = !(waits || is_unhealthy || state == State::Restarting);
        let counts = Counts {
            total: finding.is_consumer.into(),
            outdated: (finding.outdated > 0).into(),
            unhealthy: is_unhealthy.into(),
            restarts: RestartStatus {
                pending: is_due.into(),
                in_progress: finding.is_rolling.into(),
                left_alone: finding.is_left_alone.into(),
            },
            slots: finding.holds_slot.into(),
            stable_slots: (state == State::Failed && !copy.is_reached).into(),
            at_stake: (is_changed && !copy.is_reached).into(),
            waiting: (is_in_wave && waits).into(),
            restarting: (is_in_wave && state == State::Restarting).into(),
            done: if is_in_wave { u32::from(is_done) + if is_tried { finding.ready } else { 0 } } else { 0 },
        };
        let (ready_since, relapse) = (finding.ready_since.filter(|_| is_tried), finding.relapse.filter(|_| is_tried));
        Self { finding, counts, ready_since, relapse, edits: copy.edits.clone() }
    }

    fn sets(&self) -> impl Iterator<Item = Set> {
        let Self { finding, counts, .. } = self;
        let all = [
            (Set::Due, finding.is_due || !finding.stuck.is_empty()),
            (Set::Awaited, counts.waiting + counts.restarting > 0),
            (Set::Failing, counts.unhealthy > 0),
            (Set::Outdated, counts.outdated > 0),
        ];
        all.into_iter().filter(|(_, is_in)| *is_in).map(|(set, _)| set)
    }
}

/// The finding for each consumer of one Share, with running totals.
#[derive(Clone, Default)]
pub struct Survey {
    /// For the namespaces that have any Pod or workload.
    copies: BTreeMap<Arc<str>, Box<Current>>,
    entries: BTreeMap<Key, Arc<Entry>>,
    recent: Recent<Entry>,
    counts: Counts,
    sets: BTreeSet<(Set, Key)>,
    ready_times: Tally<Timestamp>,
    relapses: Tally<Timestamp>,
    edits_at_stake: Tally<Edit>,
    edits_ready: Tally<(Edit, Timestamp)>,
    /// How many workloads of each namespace have had their restart.
    turns: Tally<Arc<str>>,
    rechecks: BTreeSet<(Timestamp, Key)>,
    /// Noted at once, since the Pod may be gone by the time of the next summary.
    crashes: BTreeSet<FailedWorkload>,
    /// The workloads whose owners have yet to be told that their annotation means nothing.
    pub unwarned: BTreeSet<Key>,
}

impl Survey {
    /// The copy in a namespace, as it was last set.
    pub fn copy(&self, namespace: &str) -> Option<&Current> {
        self.copies.get(namespace).map(|copy| &**copy)
    }

    /// The namespaces that have one.
    pub fn namespaces(&self) -> impl Iterator<Item = &Arc<str>> {
        self.copies.keys()
    }

    /// How one workload stands.
    pub fn finding(&self, key: &Key) -> Option<&Finding> {
        self.entries.get(key).map(|entry| &entry.finding)
    }

    /// How each does.
    pub fn findings(&self) -> impl Iterator<Item = (&Key, &Finding)> {
        self.entries.iter().map(|(key, entry)| (key, &entry.finding))
    }

    /// The totals.
    pub fn counts(&self) -> Counts {
        self.counts
    }

    pub(super) fn set(&self, set: Set) -> impl Iterator<Item = &Key> {
        self.sets.range((set, Key::default())..).take_while(move |(it, _)| *it == set).map(|(_, key)| key)
    }

    pub(super) fn turns(&self, namespace: &str) -> u32 {
        self.turns.get(namespace).copied().unwrap_or_default()
    }

    /// Whether there may be something to write.
    pub fn has_work(&self) -> bool {
        self.set(Set::Due).next().is_some() || !self.unwarned.is_empty()
    }

    /// Replaces the copy in a namespace. If that is news, it judges the consumers there again, and returns true.
    pub fn set_copy(&mut self, namespace: &Arc<str>, copy: Option<Current>, index: &Index, now: Timestamp) -> bool {
        let copy = copy.filter(|_| index.within(namespace).next().is_some());
        if copy.as_ref() == self.copy(namespace) {
            return false;
        }
        self.copies.remove(namespace);
        self.copies.extend(copy.map(|copy| (namespace.clone(), copy.into())));
        self.update_within(namespace, index, now);
        true
    }

    /// Judges the consumers of a namespace again.
    pub fn update_within(&mut self, namespace: &Arc<str>, index: &Index, now: Timestamp) {
        let known = self.entries.range(Key { namespace: namespace.clone(), ..Key::default() }..).map(|(key, _)| key);
        let known = known.take_while(|key| key.namespace == *namespace);
        for key in known.chain(index.within(namespace).map(|(key, _)| key)).cloned().collect::<BTreeSet<_>>() {
            self.update(&key, index, now);
        }
    }

    /// Judges one workload again, and returns whether its finding has changed.
    pub fn update(&mut self, key: &Key, index: &Index, now: Timestamp) -> bool {
        let copy = self.copy(&key.namespace);
        let entry = copy.and_then(|copy| Some(Entry::new(Finding::new(key, index.get(key)?, copy, now)?, copy)));
        // A Job or a bare Pod ends, and is then never ready again.
        let is_crash = |it: &Entry| {
            it.finding.state == State::Failed && it.finding.is_tried && !["Job", "Pod"].contains(&key.owner.kind())
        };
        let memory = copy.filter(|_| entry.as_ref().is_some_and(is_crash));
        let crash = memory.and_then(|copy| Some(failed(key, &copy.memory.as_ref()?.0, copy.settings.revision)));
        self.crashes.extend(crash);
        if entry.as_ref() == self.entries.get(key).map(|known| &**known) {
            return false;
        }
        let earlier = self.entries.remove(key);
        earlier.as_ref().inspect(|earlier| self.count(key, earlier, false));
        if let Some(entry) = entry {
            let complaint = |it: &Finding| it.unknown_value.clone().map(|value| (value, it.is_left_alone));
            if complaint(&entry.finding) > earlier.and_then(|earlier| complaint(&earlier.finding)) {
                self.unwarned.insert(key.clone());
            }
            self.count(key, &entry, true);
            let mut entry = Arc::new(entry);
            self.recent.share(&mut entry);
            self.entries.insert(key.clone(), entry);
        }
        true
    }

    /// Adds an entry to the totals, or takes it off.
    fn count(&mut self, key: &Key, entry: &Entry, adds: bool) {
        fn set<T: Ord>(set: &mut BTreeSet<T>, value: T, adds: bool) {
            _ = if adds { set.insert(value) } else { set.remove(&value) };
        }
        let by = if adds { 1 } else { -1 };
        match adds {
            true => self.counts += entry.counts,
            false => self.counts -= entry.counts,
        }
        let proof = entry.ready_since.filter(|_| entry.finding.gives_proof);
        tally(&mut self.ready_times, proof.as_ref(), by);
        tally(&mut self.relapses, entry.relapse.as_ref(), by);
        for edit in &entry.edits {
            tally(&mut self.edits_at_stake, (entry.counts.at_stake > 0).then_some(edit), by);
            tally(&mut self.edits_ready, proof.map(|since| (edit.clone(), since)).as_ref(), by);
        }
        tally(&mut self.turns, entry.finding.is_restarted.then_some(&key.namespace), by);
        entry.sets().for_each(|it| set(&mut self.sets, (it, key.clone()), adds));
        entry.finding.recheck.inspect(|time| set(&mut self.rechecks, (*time, key.clone()), adds));
    }

    /// Judges again what time has changed, and sums up for this revision and the failures that are stored.
    pub fn summarise(
        &mut self,
        revision: Revision,
        stored: &BTreeSet<FailedWorkload>,
        index: &Index,
        now: Timestamp,
    ) -> Summary {
        for (_, key) in Vec::from_iter(self.rechecks.iter().take_while(|(time, _)| *time <= now).cloned()) {
            self.update(&key, index, now);
        }
        let waits_for = self.set(Set::Awaited).next().map(|key| match self.finding(key) {
            Some(Finding { is_due: true, .. }) => format!("{key} waits for its restart"),
            _ => format!("{key} is not ready on the new content"),
        });
        let mut summary = Summary {
            counts: self.counts,
            failures: self.present_failures(revision).map(|failure| (failure, Failure::Present)).collect(),
            waits_for,
            behind: self.set(Set::Outdated).next().map(Key::to_string),
            ready_since: self.ready_times.keys().next().copied(),
            edits_at_stake: self.edits_at_stake.keys().cloned().collect(),
            edits_ready: self.edits_ready.keys().cloned().collect(),
            relapse: self.relapses.keys().next_back().copied(),
            recheck: self.rechecks.first().map(|(time, _)| *time),
        };
        self.crashes.retain(|crash| crash.revision == revision);
        for failure in stored.union(&self.crashes) {
            self.recall(failure, revision, now, &mut summary);
        }
        self.crashes.retain(|crash| summary.failures.get(crash) != Some(&Failure::Recovered));
        summary
    }

    fn present_failures(&self, revision: Revision) -> impl Iterator<Item = FailedWorkload> {
        let counts = |key: &&Key| self.finding(key).is_some_and(|it| it.is_tried || it.state == State::Blocked);
        self.set(Set::Failing)
            .filter(counts)
            .filter_map(move |key| Some(failed(key, self.copy(&key.namespace)?.wave.as_ref()?, revision)))
    }

    /// Adds what has become of a crash.
    fn recall(&self, crash: &FailedWorkload, revision: Revision, now: Timestamp, summary: &mut Summary) {
        let key = Key { namespace: crash.namespace.as_str().into(), owner: crash.workload.as_str().into() };
        let entry = self.entries.get(&key);
        let soak = self.copy(&key.namespace).and_then(|it| it.memory.as_ref()).map_or(Wave::SOAK, |(_, soak)| *soak);
        let failure = match entry.and_then(|it| Some(it.ready_since?.max(it.relapse.unwrap_or_default()) + soak)) {
            // A pin has gone back past it, and it counts again once that is removed.
            _ if crash.revision > revision => Failure::Recovering,
            // All that is left of an earlier revision's failure is that it is no excuse.
            _ if crash.revision != revision && entry.is_some_and(|it| it.finding.is_failing) => Failure::Recovering,
            _ if crash.revision != revision => Failure::Recovered,
            Some(end) if end <= now => Failure::Recovered,
            Some(end) => {
                summary.recheck = Some(summary.recheck.map_or(end, |other| other.min(end)));
                Failure::Recovering
            }
            None => {
                summary.counts.unhealthy += u32::from(entry.is_none_or(|entry| entry.counts.unhealthy == 0));
                Failure::Remembered
            }
        };
        summary.failures.insert(crash.clone(), failure);
    }
}

fn failed(key: &Key, wave: &str, revision: Revision) -> FailedWorkload {
    FailedWorkload {
        namespace: key.namespace.to_string(),
        workload: key.owner.to_string(),
        wave: wave.into(),
        revision,
    }
}
