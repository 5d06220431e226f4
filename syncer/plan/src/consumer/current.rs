//! One Share's copy in one namespace as its consumers see it, and whether a Pod holds its content.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use podshare_api::{Changes, Digest, Exposure, FailedWorkload, Kind, Labels, Revision, ShareSpec, Timestamp, Use};

use super::{MarkEntry, Permission, Pod, Reference, Workload};
use crate::{copy::Seen, edits::Edit};

/// How long the kubelet may take to bring a mounted folder up to date.
pub(super) const FOLDER_DELAY: Duration = Duration::from_secs(120);
const SECOND: Duration = Duration::from_secs(1);

/// What is the same for all namespaces of a Share.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub share: Arc<str>,
    pub kind: Kind,
    /// The revision that is, or was last, rolled out, and when it was made.
    pub revision: Revision,
    pub made: Timestamp,
    /// Once it is the stable one, it is compared with what was served at this time: before it, or before a hub's change.
    pub changed_since: Timestamp,
    /// The revision of the namespaces that it has not reached.
    pub stable: Revision,
    /// The exposure before that revision, and with it.
    pub before: Exposure,
    pub after: Exposure,
    /// What a Pod has that records no exposure.
    pub first: Exposure,
    /// `rollout.restart`.
    pub restart: bool,
    /// When somebody asked for one restart of whatever is behind, with or without that.
    pub asked: Option<Timestamp>,
    /// `maxConcurrentRestarts`, or 0 while the rollout holds restarts back.
    pub limit: usize,
    /// `progressDeadline`.
    pub deadline: Duration,
    /// The failures that are stored.
    pub failed: BTreeSet<FailedWorkload>,
}

/// One Share's copy in one namespace.
#[derive(Clone, Debug, PartialEq)]
pub struct Current {
    pub settings: Arc<Settings>,
    pub digest: Digest,
    /// `None` if nothing of the Share's stands under the plain name.
    pub changes: Option<Changes>,
    /// The versions and the copies under earlier names.
    pub others: Box<[(Box<str>, Digest)]>,
    /// Whether it is the source itself.
    pub is_source: bool,
    pub is_immutable: bool,
    pub is_pull_secret: bool,
    /// Whether injection is on here.
    pub injects: bool,
    /// Whether the rollout has come to this namespace.
    pub is_reached: bool,
    /// Whether the revision changes the content here.
    pub is_changed: bool,
    /// Those of its changes here that overlays may keep from other namespaces.
    pub edits: Box<[Edit]>,
    /// Whether the copy itself lacks the revision's content.
    pub is_behind: bool,
    /// When its `settle` ends; `None` unless it holds what it should, so that a restart would help.
    pub settled: Option<Timestamp>,
    /// The wave whose health its consumers count in, if that is the current one or has passed.
    pub wave: Option<Arc<str>>,
    /// When that began, if it is the current one.
    pub wave_start: Option<Timestamp>,
    /// The wave under which a crash here is remembered, and how long the workload must then stay ready. There is none
    /// in `rest`.
    pub memory: Option<(Arc<str>, Duration)>,
}

/// What a Pod has of a copy, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holds {
    Current,
    /// It names another copy of the Share's, with other content, and so would its successor.
    Elsewhere,
    /// It has only mounted the copy as a folder, which the kubelet brings up to date by this time.
    Following(Timestamp),
    /// It may hold anything.
    Unknown,
    Outdated,
}

impl Settings {
    /// Those of a spec whose exposure has never changed.
    pub fn new(share: &str, spec: &ShareSpec) -> Self {
        let (rollout, exposure) = (spec.rollout.clone().unwrap_or_default(), Exposure::of(spec));
        Self {
            share: share.into(),
            kind: spec.kind(),
            before: exposure.clone(),
            after: exposure.clone(),
            first: exposure,
            restart: rollout.restart,
            limit: rollout.restart_limit(),
            deadline: rollout.policy.deadline(),
            ..Self::default()
        }
    }
}

impl Current {
    /// Of a Share's copies in a namespace, or of the source with these changes in their place. It counts in no wave.
    pub fn new(settings: Arc<Settings>, is_reached: bool, copies: &[Seen], source: Option<Changes>) -> Self {
        let name = if is_reached { &settings.after.copy_name } else { &settings.before.copy_name };
        let (plain, others): (Vec<_>, Vec<_>) = copies.iter().partition(|copy| *copy.name == **name);
        let (plain, is_source) = (plain.first().copied().filter(|_| source.is_none()), source.is_some());
        let renamed = others.iter().copied().min_by_key(|copy| copy.is_version());
        // Pods record no digest of a source, and only the syncer has the key to a Secret's. With neither a source nor a
        // copy, this is a digest that no Pod has.
        let digest = plain
            .or(renamed)
            .filter(|_| !is_source)
            .and_then(|copy| copy.digest)
            .unwrap_or_else(|| Digest::of_json(&source));
        let changes = source.or(plain.map(|copy| copy.changes.clone()));
        let has_changed = |it: &Changes| {
            it.last() >= settings.made || it.differed(digest, settings.changed_since, settings.changed_since)
        };
        Self {
            is_changed: changes.as_ref().is_some_and(has_changed),
            settled: changes.as_ref().map(Changes::last),
            settings,
            digest,
            changes,
            others: others.iter().filter_map(|copy| Some((copy.name.clone(), copy.digest?))).collect(),
            is_source,
            is_immutable: plain.is_some_and(|copy| copy.shape.immutable),
            is_pull_secret: false,
            injects: true,
            is_reached,
            edits: Box::default(),
            is_behind: false,
            wave: None,
            wave_start: None,
            memory: None,
        }
    }

    /// The revision that is served here.
    pub fn revision(&self) -> Revision {
        if self.is_reached { self.settings.revision } else { self.settings.stable }
    }

    /// Its exposure.
    pub fn exposure(&self) -> &Exposure {
        if self.is_reached { &self.settings.after } else { &self.settings.before }
    }

    /// One digest for the content and its exposure, so that an edit of `inject` restarts as one of content does.
    pub(super) fn marked_digest(&self) -> Digest {
        let exposure = self.exposure();
        if *exposure == self.settings.first { self.digest } else { self.digest.and(exposure.whole_digest()) }
    }

    /// The restart that a workload has had for what is served now, and its time.
    pub(super) fn restart_of<'a>(&self, workload: &'a Workload) -> Option<(&'a MarkEntry, Timestamp)> {
        // If the copy has changed since, it left this content and came back.
        let changed = self.changes.as_ref().and_then(|changes| changes.times().next_back());
        workload
            .marked_for(&self.settings.share)
            .filter(|(it, at)| it.digest == self.marked_digest() && Some(*at) >= changed)
    }

    /// Whether the workload lets podshare restart it.
    pub(super) fn may_restart(&self, workload: &Workload) -> bool {
        match workload.permission {
            // Where injection is off, only a workload that names the copy itself would have it after a restart.
            Permission::Default => {
                self.is_injected_into(workload)
                    || (self.settings.asked.is_some() && self.plain(&workload.references).next().is_some())
            }
            Permission::Enabled => true,
            Permission::Disabled | Permission::Unknown(_) => false,
        }
    }

    pub(super) fn is_injected_into(&self, workload: &Workload) -> bool {
        self.injects && !workload.skips(&self.settings.share)
    }

    /// The references to the plain copy.
    pub(super) fn plain<'a>(&'a self, references: &'a [Reference]) -> impl Iterator<Item = &'a Reference> {
        let name = self.changes.as_ref().map(|_| (self.settings.kind, &*self.exposure().copy_name));
        references.iter().filter(move |it| Some((it.kind, &*it.name)) == name)
    }

    /// What a Pod of this workload has of the copy; `None` if it does not use it, or only to pull images.
    pub fn held_by(&self, pod: &Pod, workload: Option<&Workload>) -> Option<Holds> {
        let (Settings { share, kind, .. }, used) = (&*self.settings, self.use_by(pod));
        let restart = workload.and_then(|workload| self.restart_of(workload));
        let restart = restart.filter(|(_, at)| pod.marked_at >= Some(*at)).map(|(entry, _)| entry);
        if used.is_some_and(|used| !self.fits(used, &pod.labels)) || self.is_lacked_by(pod, workload) {
            return Some(Holds::Outdated);
        }
        // With `rollout.restart`, the user expects that a process reads its files only when it starts.
        let is_restarted = self.settings.restart && workload.is_some_and(|workload| self.may_restart(workload));
        let of_plain = self.changes.iter().flat_map(|changes| {
            self.plain(&pod.references).map(|it| match self.read_at_start(pod, changes, restart.is_some()) {
                Holds::Current => Holds::Current,
                _ if it.is_folder && !self.is_immutable && !is_restarted => {
                    Holds::Following(changes.last() + FOLDER_DELAY)
                }
                holds => holds,
            })
        });
        let is_plain = |name: &str| self.changes.is_some() && name == self.exposure().copy_name;
        let others = pod.references.iter().filter(|it| it.kind == *kind && !is_plain(&it.name));
        let of_others = others.filter_map(|Reference { name, .. }| {
            let given = used.filter(|used| used.name == **name).and_then(|used| used.digest);
            let digest = self.others.iter().find(|(other, _)| other == name).map(|(_, digest)| *digest).or(given)?;
            Some(match given {
                _ if digest == self.digest => Holds::Current,
                Some(_) => Holds::Outdated,
                None => Holds::Elsewhere,
            })
        });
        let was_taken_off = restart.is_some_and(|entry| entry.unselected) && pod.use_of(share).is_none();
        let has_values = used.is_some() && self.gives_values() && self.exposure().selects(&pod.labels);
        of_plain.chain(of_others).chain((was_taken_off || has_values).then_some(Holds::Current)).max()
    }

    /// Whether `inject.env` has a fixed value, which a Pod holds with no reference to the copy.
    fn gives_values(&self) -> bool {
        self.exposure().inject.iter().flat_map(|inject| &inject.env).any(|variable| variable.value.is_some())
    }

    /// Whether such values are all that a Pod has of the Share, so that it sees no change of content.
    pub(super) fn gives_only_values(&self, pod: &Pod) -> bool {
        let is_given = |used: &Use| pod.references.iter().any(|it| it.kind == used.kind && *it.name == used.name);
        self.gives_values() && self.use_by(pod).is_some_and(|used| !is_given(used))
    }

    /// Whether a Pod is without a variable that the revision may change, and so cannot vouch for it.
    pub(super) fn is_untried_by(&self, pod: &Pod) -> bool {
        let [before, after] =
            [&self.settings.before, &self.settings.after].map(|it| it.inject.iter().flat_map(|it| &it.env));
        let mut changed =
            after.filter(|new| (new.key.is_some() && self.is_changed) || before.clone().all(|old| old != *new));
        self.use_by(pod).is_some_and(|used| changed.any(|variable| used.without.contains(&variable.name)))
    }

    /// What a Pod recorded of the copy: under this Share, or under the one that had the copy before.
    pub(super) fn use_by<'a>(&self, pod: &'a Pod) -> Option<&'a Use> {
        let is_ours = |name: &str| {
            (self.changes.is_some() && name == self.exposure().copy_name) || self.others.iter().any(|it| *it.0 == *name)
        };
        let mut uses = pod.uses.iter().map(|(_, used)| used);
        pod.use_of(&self.settings.share).or_else(|| uses.find(|it| it.kind == self.settings.kind && is_ours(&it.name)))
    }

    /// Whether a Pod with this record got the Share in the way that it would now.
    pub(super) fn fits(&self, used: &Use, labels: &Labels) -> bool {
        let (first, exposure) = (&self.settings.first, self.exposure());
        match used.injection {
            Some(recorded) => recorded == exposure.digest(|pods| pods.matches(labels)),
            None => !differ(first, exposure, labels),
        }
    }

    /// Whether a Pod went without the Share, and a new one would get it.
    fn is_lacked_by(&self, pod: &Pod, workload: Option<&Workload>) -> bool {
        let share = &*self.settings.share;
        let was_taken_off = || {
            let last = workload.filter(|it| !it.skips(share)).and_then(|it| it.marked_for(share));
            self.use_by(pod).is_none() && last.is_some_and(|(it, _)| it.unselected && it.digest != self.marked_digest())
        };
        // The source is not injected where a copy would differ from it, so a Pod that names it has all it can get.
        let reads_source = self.is_source && self.plain(&pod.references).next().is_some();
        let is_selected =
            self.injects && self.changes.is_some() && !reads_source && self.exposure().selects(&pod.labels);
        pod.lacks.iter().any(|it| **it == *share) || (is_selected && (pod.has_skipped(share) || was_taken_off()))
    }

    /// What the containers of a Pod read from the plain copy when each last started.
    fn read_at_start(&self, pod: &Pod, changes: &Changes, is_from_restart: bool) -> Holds {
        let recorded = self.use_by(pod).and_then(|used| used.digest).map(|digest| digest == self.digest);
        let is_current = match pod.started {
            _ if is_from_restart => true,
            None => recorded != Some(false),
            Some((first, last)) => {
                // Pods tell the time to the second. For the one in which it was made, a Pod's record is more exact.
                let admitted = if recorded == Some(true) { pod.created + SECOND } else { pod.created };
                // The kubelet reads a container's variables a moment before it starts it.
                let (from, until) =
                    (admitted.max(pod.marked_at.unwrap_or_default()).max(first - SECOND), last + SECOND);
                let is_known = match recorded {
                    Some(true) => pod.restarts == 0 || changes.known.is_empty() || from >= changes.known_since,
                    Some(false) => from > changes.last(),
                    None => first >= changes.known_since,
                };
                is_known && !(from < until && changes.differed(self.digest, from, until))
            }
        };
        // No restart rests on a guess: there must be a known change, or the Share's own record of a copy.
        let has_record = pod.use_of(&self.settings.share).is_some() && !self.is_source && !self.is_pull_secret;
        match is_current {
            true => Holds::Current,
            false if has_record || !changes.known.is_empty() => Holds::Outdated,
            false => Holds::Unknown,
        }
    }
}

/// Whether two exposures give different things to a Pod with these labels.
pub(super) fn differ(one: &Exposure, other: &Exposure, labels: &Labels) -> bool {
    one != other && one.digest(|pods| pods.matches(labels)) != other.digest(|pods| pods.matches(labels))
}
