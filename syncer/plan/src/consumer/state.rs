//! The state of one workload towards one Share. `docs/change.md` has the same as a table.

use std::{cell::Cell, time::Duration};

use podshare_api::{Changes, Timestamp};

use super::{
    Consumer, Current, Holds, Key, MarkEntry, Permission, Pod, Readiness, Reference, Workload, current::differ,
};

/// A failure that begins this soon after a workload took a revision is that revision's. And a Pod that has been
/// starting for this long is failing.
const AFTERMATH: Duration = Duration::from_secs(600);
/// How long a controller may take to make a missing Pod, and the kubelet to end one after its grace period.
const PATIENCE: Duration = Duration::from_secs(10);

/// The first of these that applies is a workload's state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, derive_more::Display, serde::Serialize)]
pub enum State {
    /// It is failing, or cannot start, for a reason that is not the revision's.
    Excused,
    /// A Pod has crashed on the revision, or a restart has not become ready in time.
    Failed,
    /// Its restart is refused, or the new Pods have no quota, node or image.
    Blocked,
    /// It waits for its restart.
    Outdated,
    Restarting,
    /// A Pod is ready on the revision. Once that has lasted through the soak, it is proof.
    Ready,
    /// No Pod is ready on the revision, and podshare will not bring that about.
    #[default]
    Idle,
}

/// How one workload or bare Pod stands.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Finding {
    pub state: State,
    /// False if it has yet to use the Share, and only the revision would give it that.
    pub is_consumer: bool,
    /// Whether the revision changes what it gets.
    pub is_changed: bool,
    /// Whether that change has come to its namespace, so that how it does says something of the revision.
    pub is_tried: bool,
    /// Its Pods that are not known to hold the revision, terminating ones too.
    pub outdated: u32,
    /// Its Pods that are ready on what is served here.
    pub ready: u32,
    /// Whether podshare is to restart it.
    pub is_due: bool,
    /// Whether a policy has refused that.
    pub is_denied: bool,
    /// Whether it has had its restart for this revision, and whether that is still under way.
    pub is_restarted: bool,
    pub is_rolling: bool,
    /// Whether it has a live Pod which is behind its copy, and which no restart is going to replace.
    pub is_left_alone: bool,
    /// Whether it counts against `maxConcurrentRestarts`.
    pub holds_slot: bool,
    /// Whether any Pod is failing, on whatever content.
    pub is_failing: bool,
    /// Whether it was failing, or had a Pod that could not start, before the revision.
    pub was_failing: bool,
    pub was_blocked: bool,
    /// In the state `Ready`, since when.
    pub ready_since: Option<Timestamp>,
    /// When a container last came back from a crash on the revision.
    pub relapse: Option<Timestamp>,
    /// The names and UIDs of the failing Pods of an abandoned revision, for which a StatefulSet would wait for ever.
    pub stuck: Vec<(Box<str>, Box<str>)>,
    /// Its annotation `podshare.dev/restart`, if that means nothing.
    pub unknown_value: Option<Box<str>>,
    /// When time alone may change any of this.
    pub recheck: Option<Timestamp>,
}

impl Finding {
    /// `None` if the workload has nothing to do with the Share.
    pub fn new(key: &Key, consumer: &Consumer, copy: &Current, now: Timestamp) -> Option<Self> {
        let workload = consumer.workload.as_deref();
        let times =
            [Some(copy.settings.made), copy.changes.as_ref().map(Changes::last), copy.wave_start, copy.settings.asked];
        let mut case = Case {
            key,
            copy,
            workload,
            pods: Vec::new(),
            restart: workload.and_then(|workload| copy.restart_of(workload)),
            since: times.into_iter().flatten().max().unwrap_or_default(),
            now,
            recheck: Cell::new(None),
        };
        let held = |pod| match copy.held_by(pod, workload) {
            Some(Holds::Following(by)) if case.has_passed(by) => (pod, Some(Holds::Current)),
            holds => (pod, holds),
        };
        case.pods = consumer.pods.iter().map(held).collect();
        case.judge()
    }
}

struct Case<'a> {
    key: &'a Key,
    copy: &'a Current,
    workload: Option<&'a Workload>,
    pods: Vec<(&'a Pod, Option<Holds>)>,
    /// Its restart for what is served now, if it has had one, and when.
    restart: Option<(&'a MarkEntry, Timestamp)>,
    /// When the change came to the namespace.
    since: Timestamp,
    now: Timestamp,
    recheck: Cell<Option<Timestamp>>,
}

impl<'a> Case<'a> {
    fn judge(&self) -> Option<Finding> {
        let (copy, is_consumer) = (self.copy, self.is_consumer());
        let is_exposed_anew = self.is_exposed_anew(is_consumer);
        let is_changed = is_exposed_anew || (is_consumer && copy.is_changed);
        if !is_consumer {
            return (is_changed && !copy.is_reached).then(|| Finding { is_changed, ..Finding::default() });
        }
        let is_due = self.is_due();
        let is_restarted = self.restart.is_some_and(|(_, at)| at >= copy.settings.made);
        let is_rolling = !is_due && self.restart.is_some_and(|(_, at)| self.is_rolling_since(at));
        let was_failing = self.was_failing();
        let blocked = self.blocked_since();
        let was_blocked = self.restart.is_some_and(|(it, _)| it.blocked) || blocked.is_some_and(|at| at < self.since);
        let is_denied = is_due && self.workload.is_some_and(|workload| workload.is_denied);
        let is_blocked = is_denied || (is_rolling && blocked.is_some());
        let has_crashed = self.live().any(|(pod, holds)| self.has_crashed(pod, holds, is_rolling && !is_blocked));
        let is_failing = has_crashed || self.live().any(|(pod, _)| pod.readiness == Readiness::Crashed);
        let ready = || self.live().filter(|(pod, it)| pod.readiness == Readiness::Ready && *it == Some(Holds::Current));
        // In the last wave, one tenant's new image must not roll the revision back for all.
        let is_edited =
            copy.memory.is_none() && self.workload.is_some_and(|it| it.edited.unwrap_or(it.created) > self.since);
        let is_tried = is_changed && copy.is_reached && !copy.is_behind;
        let state = match () {
            () if was_failing && (is_failing || is_rolling || is_due) => State::Excused,
            () if has_crashed && (is_tried || is_restarted) && !is_edited => State::Failed,
            () if (has_crashed && !is_due) || (is_blocked && was_blocked) || (is_rolling && is_edited) => {
                State::Excused
            }
            () if is_blocked => State::Blocked,
            () if is_due => State::Outdated,
            () if is_rolling => State::Restarting,
            () if ready().next().is_some() => State::Ready,
            () => State::Idle,
        };
        let is_behind = |holds: Option<Holds>| holds > Some(Holds::Current);
        let all_are_behind = copy.is_behind || (is_exposed_anew && !copy.is_reached);
        let relapse = ready().filter(|(pod, _)| pod.restarts > 0).map(|(pod, _)| pod.since).max();
        let ready_since = ready().map(|(pod, _)| self.ready_since(pod)).min().filter(|_| state == State::Ready);
        Some(Finding {
            state,
            is_consumer,
            is_changed,
            is_tried,
            outdated: self.pods.iter().filter(|(_, it)| is_behind(*it) || (it.is_some() && all_are_behind)).count()
                as u32,
            ready: ready().count() as u32,
            is_due,
            is_denied,
            is_restarted,
            is_rolling,
            is_left_alone: !is_due && !is_rolling && self.live().any(|(_, holds)| is_behind(holds)),
            holds_slot: match state {
                State::Failed | State::Restarting => true,
                State::Excused | State::Blocked => false,
                // A restart for content that has since been replaced rolls on, or crashes, all the same.
                _ => (is_due && is_failing) || (self.is_mid_restart() && blocked.is_none()),
            },
            is_failing,
            was_failing,
            was_blocked,
            // What crashed before may crash again for the same reason, so it gives proof only from its last start.
            ready_since: if was_failing {
                ready_since.map(|since| since.max(relapse.unwrap_or(since)))
            } else {
                ready_since
            },
            // A node whose clock is ahead must not break every soak, so its times count only once they have come.
            relapse: relapse.filter(|at| state == State::Ready && !was_failing && self.has_passed(*at)),
            stuck: self
                .live()
                .filter(|(pod, it)| self.is_stuck(pod, *it))
                .map(|(it, _)| (it.name.clone(), it.uid.clone()))
                .collect(),
            unknown_value: self.workload.and_then(|workload| match &workload.permission {
                Permission::Unknown(value) => Some(value.clone()),
                _ => None,
            }),
            recheck: self.recheck.get(),
        })
    }

    /// Whether a time has come. If not, the finding is made again then.
    fn has_passed(&self, time: Timestamp) -> bool {
        if time > self.now {
            self.recheck.set(Some(self.recheck.get().map_or(time, |earlier| earlier.min(time))));
        }
        time <= self.now
    }

    fn live(&self) -> impl Iterator<Item = (&'a Pod, Option<Holds>)> {
        self.pods.iter().copied().filter(|(pod, _)| pod.is_live())
    }

    /// A workload that has no Pod just now is a consumer if its next one will be.
    fn is_consumer(&self) -> bool {
        let will_be = |it: &Workload| {
            let is_selected = self.copy.is_injected_into(it) && self.copy.exposure().selects(&it.labels);
            self.restart.is_some() || is_selected || self.copy.plain(&it.references).next().is_some()
        };
        self.pods.iter().any(|(_, holds)| holds.is_some())
            || (self.pods.is_empty() && self.workload.is_some_and(will_be))
    }

    /// Whether the revision changes how its Pods get the Share.
    fn is_exposed_anew(&self, is_consumer: bool) -> bool {
        let settings = &self.copy.settings;
        let labels = self.workload.map(|it| &it.labels).or(self.pods.first().map(|(pod, _)| &pod.labels));
        self.workload.map_or(self.copy.injects, |workload| self.copy.is_injected_into(workload))
            && labels.is_some_and(|it| {
                differ(&settings.before, &settings.after, it) && (is_consumer || settings.after.selects(it))
            })
    }

    fn is_due(&self) -> bool {
        let (copy, asked) = (self.copy, self.copy.settings.asked);
        let needs_it = |(pod, holds): (&Pod, Option<Holds>)| match self.restart {
            _ if holds != Some(Holds::Outdated) && (asked.is_none() || holds <= Some(Holds::Current)) => false,
            None => true,
            // What a restart did not cure, a second one will not, unless the exposure has changed and come back.
            Some((_, at)) => {
                pod.marked_at >= Some(at)
                    && (asked > Some(at) || copy.use_by(pod).is_some_and(|used| !copy.fits(used, &pod.labels)))
            }
        };
        (copy.settings.restart || asked.is_some())
            && copy.settled.is_some()
            && self.workload.is_some_and(|workload| copy.may_restart(workload))
            && self.live().any(needs_it)
    }

    /// Whether a restart from that time has yet to end.
    fn is_rolling_since(&self, at: Timestamp) -> bool {
        let is_old = |(pod, _): (&Pod, _)| pod.marked_at < Some(at);
        self.workload.is_some_and(|it| self.copy.may_restart(it) && (it.awaited.is_some() || self.live().any(is_old)))
    }

    /// The last restart for this Share, whatever content it was for.
    fn last_restart(&self) -> Option<(&'a MarkEntry, Timestamp)> {
        self.workload?.marked_for(&self.copy.settings.share)
    }

    /// Whether that found the workload healthy, and has not ended.
    fn is_mid_restart(&self) -> bool {
        self.last_restart().is_some_and(|(last, at)| {
            let has_old_pods = self.live().any(|(pod, _)| pod.marked_at < Some(at));
            !last.broken
                && self.is_rolling_since(at)
                && (has_old_pods || !self.has_passed(at + self.copy.settings.deadline))
        })
    }

    fn ready_since(&self, pod: &Pod) -> Timestamp {
        match self.copy.held_by(pod, self.workload) {
            Some(Holds::Following(by)) => pod.since.max(by),
            _ => pod.since,
        }
    }

    fn is_overdue(&self, pod: &Pod) -> bool {
        pod.readiness == Readiness::Starting && self.has_passed(pod.created + self.copy.settings.deadline)
    }

    /// Whether a Pod fails on what is served here. One that is only starting does so only in an overdue restart.
    fn has_crashed(&self, pod: &Pod, holds: Option<Holds>, is_rolling: bool) -> bool {
        let is_current = holds == Some(Holds::Current);
        if pod.readiness != Readiness::Crashed {
            return is_current && is_rolling && self.is_overdue(pod);
        }
        // The plain copy reaches a running Pod through a folder, and a container when that starts again.
        let (changed, last_start) = (self.copy.changes.as_ref().map(Changes::last), pod.started.map(|(_, last)| last));
        let has_got_it = |it: &Reference| pod.failed_start > changed || (it.is_folder && pod.crashed > changed);
        // What failed was the content before, and the container that has taken its place is still starting.
        let is_healing = pod.failed_start.is_some()
            && pod.failed_start <= changed
            && pod.failed_start < last_start
            && Some(pod.since) <= last_start;
        (is_current && !is_healing) || (self.copy.is_changed && self.copy.plain(&pod.references).any(has_got_it))
    }

    /// Whether it was failing before the change, and no earlier revision was the cause.
    fn was_failing(&self) -> bool {
        let last = self.last_restart();
        let restarted = last.filter(|(last, _)| !last.broken).map(|(_, at)| at);
        let is_own_failure = |(pod, _): (&Pod, _)| {
            let is_hanging = pod.readiness == Readiness::Starting && pod.created + AFTERMATH < self.since;
            let began = pod.crashing_since(self.now).or(is_hanging.then_some(pod.created));
            began.is_some_and(|began| began < self.since && !self.is_aftermath(began, restarted))
        };
        // The new Pods of a broken workload fail anew, so its excuse lasts until one of them is ready.
        let has_recovered =
            |at| self.live().any(|(pod, _)| pod.marked_at >= Some(at) && pod.readiness == Readiness::Ready);
        let is_still_broken =
            last.is_some_and(|(last, at)| last.broken && self.is_rolling_since(at) && !has_recovered(at));
        self.restart.is_some_and(|(it, _)| it.broken)
            || is_still_broken
            || (self.live().any(is_own_failure) && !self.is_mid_restart())
    }

    /// Whether a failure is an earlier revision's doing, given when it began and when the workload was restarted for one.
    fn is_aftermath(&self, began: Timestamp, restarted: Option<Timestamp>) -> bool {
        let (settings, created) = (&self.copy.settings, self.workload.map(|it| it.created).unwrap_or_default());
        let changes = self.copy.changes.iter().flat_map(|changes| &changes.times).copied().filter(|at| created < *at);
        // Pods tell the time to the second.
        let follows = |took: Timestamp| {
            took.as_second() <= began.as_second() && (took >= settings.made || began <= took + AFTERMATH)
        };
        let is_stored = || {
            settings
                .failed
                .iter()
                .any(|it| *it.namespace == *self.key.namespace && it.workload == self.key.owner.to_string())
        };
        changes.filter(|at| *at <= began).chain(restarted).filter(|at| *at < self.since).any(follows) || is_stored()
    }

    /// Since when something other than a crash has kept it from having all its Pods, unless one is starting.
    fn blocked_since(&self) -> Option<Timestamp> {
        let workload = self.workload.filter(|_| self.live().all(|(pod, _)| pod.readiness != Readiness::Starting))?;
        let blocked = self.live().filter(|(pod, _)| pod.readiness == Readiness::Blocked).map(|(pod, _)| pod.created);
        let is_short = (self.live().count() as u32) < workload.desired;
        // A StatefulSet makes no Pod while another of that name is terminating.
        let terminating = self.pods.iter().filter_map(|(pod, _)| Some((pod, pod.deleted.filter(|_| is_short)?)));
        let lingering = terminating.clone().filter_map(|(pod, deleted)| match pod.readiness != Readiness::Ready {
            true if pod.since < self.since => Some(pod.since),
            _ => self.has_passed(deleted + PATIENCE).then_some(deleted),
        });
        let missing =
            workload.short_since.filter(|at| terminating.clone().count() == 0 && self.has_passed(*at + PATIENCE));
        blocked.chain(lingering).chain(missing).chain(workload.refused_since).min()
    }

    /// Only a Pod from before the restart can be: deleting a later one would bring another like it, for ever.
    fn is_stuck(&self, pod: &Pod, holds: Option<Holds>) -> bool {
        let Some((entry, at)) = self.restart.filter(|_| self.key.owner.kind() == "StatefulSet") else { return false };
        let began = || pod.crashing_since(self.now).or_else(|| self.is_overdue(pod).then_some(pod.created));
        !entry.broken
            && holds == Some(Holds::Outdated)
            && pod.readiness != Readiness::Ready
            && pod.marked_at < Some(at)
            && pod.created <= at
            && self.workload.is_some_and(|it| it.is_observed && self.copy.may_restart(it))
            && began().is_some_and(|began| self.is_aftermath(began, pod.marked_at))
    }
}
