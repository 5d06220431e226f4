//! The questions about one workload from which its [`State`](super::State) follows.

use std::{cell::Cell, time::Duration};

use podshare_api::{Changes, Timestamp};

use super::{Consumer, Current, Holds, Key, MarkEntry, Pod, Readiness, Reference, Workload, current::differ};

/// A failure that begins this soon after a workload took a revision is that revision's. And a Pod that has been
/// starting for this long is failing.
const AFTERMATH: Duration = Duration::from_secs(600);
/// How long a controller may take to make a missing Pod, and the kubelet to end one after its grace period.
const PATIENCE: Duration = Duration::from_secs(10);

/// One workload or bare Pod, and one copy.
pub(super) struct Case<'a> {
    key: &'a Key,
    copy: &'a Current,
    pub workload: Option<&'a Workload>,
    /// Each with what it has of the copy.
    pub pods: Vec<(&'a Pod, Option<Holds>)>,
    /// Its restart for what is served now, if it has had one, and when.
    pub restart: Option<(&'a MarkEntry, Timestamp)>,
    /// When the change came to the namespace.
    pub since: Timestamp,
    now: Timestamp,
    /// The earliest time to come that some answer has depended on.
    pub recheck: Cell<Option<Timestamp>>,
}

impl<'a> Case<'a> {
    pub fn new(key: &'a Key, consumer: &'a Consumer, copy: &'a Current, now: Timestamp) -> Self {
        let (workload, settings) = (consumer.workload.as_deref(), &copy.settings);
        let times = [copy.changes.as_ref().map(Changes::last), copy.wave_start, settings.asked];
        let since = times.into_iter().flatten().fold(settings.made, Timestamp::max);
        let restart = workload.and_then(|workload| copy.restart_of(workload));
        let case = Self { key, copy, workload, pods: Vec::new(), restart, since, now, recheck: Cell::new(None) };
        let held = |pod| match copy.held_by(pod, workload) {
            Some(Holds::Following(by)) if case.has_passed(by) => (pod, Some(Holds::Current)),
            holds => (pod, holds),
        };
        Self { pods: consumer.pods.iter().map(held).collect(), ..case }
    }

    /// Whether a time has come. If not, the finding is made again then.
    pub fn has_passed(&self, time: Timestamp) -> bool {
        if time > self.now {
            self.recheck.set(Some(self.recheck.get().map_or(time, |earlier| earlier.min(time))));
        }
        time <= self.now
    }

    pub fn live(&self) -> impl Iterator<Item = (&'a Pod, Option<Holds>)> {
        self.pods.iter().copied().filter(|(pod, _)| pod.is_live())
    }

    /// A workload that has no Pod just now is a consumer if its next one will be.
    pub fn is_consumer(&self) -> bool {
        let will_be = |it: &Workload| {
            let is_selected = self.copy.changes.is_some()
                && self.copy.is_injected_into(it)
                && self.copy.exposure().selects(&it.labels);
            self.restart.is_some() || is_selected || self.copy.plain(&it.references).next().is_some()
        };
        self.pods.iter().any(|(_, holds)| holds.is_some())
            || (self.pods.is_empty() && self.workload.is_some_and(will_be))
    }

    /// Whether the revision changes how its Pods get the Share.
    pub fn is_exposed_anew(&self, is_consumer: bool) -> bool {
        let settings = &self.copy.settings;
        let labels = self.workload.map(|it| &it.labels).or(self.pods.first().map(|(pod, _)| &pod.labels));
        self.workload.map_or(self.copy.injects, |workload| self.copy.is_injected_into(workload))
            && labels.is_some_and(|it| {
                differ(&settings.before, &settings.after, it) && (is_consumer || settings.after.selects(it))
            })
    }

    pub fn is_due(&self) -> bool {
        let (copy, asked) = (self.copy, self.copy.settings.asked);
        let needs_it = |(pod, holds): (&Pod, Option<Holds>)| match self.restart {
            _ if holds != Some(Holds::Outdated) && (asked.is_none() || holds <= Some(Holds::Elsewhere)) => false,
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
        // Pausing it must not hide a Pod that hangs on the new content.
        let goes_on = |it| {
            self.copy.may_restart(it) || self.live().any(|pod| !is_old(pod) && pod.0.readiness == Readiness::Starting)
        };
        self.workload.is_some_and(|it| goes_on(it) && (it.awaited.is_some() || self.live().any(is_old)))
    }

    /// The last restart for this Share, whatever content it was for.
    fn last_restart(&self) -> Option<(&'a MarkEntry, Timestamp)> {
        self.workload?.marked_for(&self.copy.settings.share)
    }

    /// Whether that found the workload healthy, and has not ended.
    pub fn is_mid_restart(&self) -> bool {
        self.last_restart().is_some_and(|(last, at)| {
            let has_old_pods = self.live().any(|(pod, _)| pod.marked_at < Some(at));
            !last.broken
                && self.is_rolling_since(at)
                && (has_old_pods || !self.has_passed(at + self.copy.settings.deadline))
        })
    }

    /// Whether its restart for what is served now has yet to end.
    pub fn is_rolling(&self) -> bool {
        self.restart.is_some_and(|(_, at)| self.is_rolling_since(at))
    }

    /// Whether it was made, or given another template, since the change came. In a named wave that is no excuse.
    pub fn is_edited(&self) -> bool {
        let of_workload = self.workload.map(|workload| {
            // Another Share's restart of a healthy workload brings it other content too.
            let mark = workload.mark.as_ref().filter(|mark| self.last_restart().is_none_or(|(_, at)| at < mark.at.0));
            let by_other = mark.filter(|mark| mark.shares.values().any(|it| it.at.is_none() && !it.broken));
            workload.edited.max(by_other.map(|mark| mark.at.0)).unwrap_or(workload.created)
        });
        self.copy.memory.is_none()
            && of_workload.or(self.pods.iter().map(|(pod, _)| pod.created).min()) > Some(self.since)
    }

    /// Whether a Deployment's template gave it healthy Pods beside the failing ones, and it has none on the revision yet.
    /// Until it has, its old trouble explains nothing. The other kinds replace no healthy Pod while one is failing.
    pub fn is_in_doubt(&self) -> bool {
        let is_healthy = |(pod, _): (&Pod, _)| pod.readiness == Readiness::Ready && pod.crashed.is_none();
        let was_in_doubt = self.last_restart().is_some_and(|(last, at)| last.in_doubt && self.is_rolling_since(at));
        let has_one_template = self.workload.is_some_and(|workload| workload.updated.is_some());
        self.key.owner.kind() == "Deployment"
            && (was_in_doubt || (has_one_template && self.live().any(is_healthy)))
            && self.ready().next().is_none()
            && !self.is_edited()
    }

    /// The Pods that are ready on what is served here.
    pub fn ready(&self) -> impl Iterator<Item = &'a Pod> {
        self.live().filter(|(pod, it)| pod.readiness == Readiness::Ready && *it == Some(Holds::Current)).map(|it| it.0)
    }

    /// Since when one of those has been.
    pub fn ready_since(&self, pod: &Pod) -> Timestamp {
        match self.copy.held_by(pod, self.workload) {
            Some(Holds::Following(by)) => pod.since.max(by),
            _ => pod.since,
        }
    }

    fn is_overdue(&self, pod: &Pod) -> bool {
        pod.readiness == Readiness::Starting && self.has_passed(pod.created + self.copy.settings.deadline)
    }

    /// Whether a Pod fails on what is served here. One that is only starting does so once it is overdue, unless
    /// it merely joins others that are ready on that.
    pub fn has_crashed(&self, pod: &Pod, holds: Option<Holds>, is_rolling: bool) -> bool {
        let is_current = holds == Some(Holds::Current);
        if pod.readiness != Readiness::Crashed {
            let is_first = pod.created >= self.since && self.ready().next().is_none();
            return is_current && (is_rolling || is_first) && self.is_overdue(pod);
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
    pub fn was_failing(&self) -> bool {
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
        let changes = self.copy.changes.iter().flat_map(Changes::times).filter(|at| created < *at);
        let edited =
            self.workload.and_then(|workload| workload.edited).filter(|edited| edited.as_second() <= began.as_second());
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
        changes
            .filter(|at| *at <= began)
            .chain(restarted)
            .filter(|at| *at < self.since && edited < Some(*at))
            .any(follows)
            || is_stored()
    }

    /// Since when something other than a crash has kept it from having all its Pods, unless one is starting.
    pub fn blocked_since(&self) -> Option<Timestamp> {
        let workload = self.workload.filter(|_| self.live().all(|(pod, _)| pod.readiness != Readiness::Starting))?;
        let blocked = self.live().filter(|(pod, _)| pod.readiness == Readiness::Blocked).map(|(pod, _)| pod.created);
        let is_short = (self.live().count() as u32) < workload.desired;
        // A StatefulSet makes no Pod while another of that name is terminating.
        let terminating = self.pods.iter().filter_map(|(pod, _)| Some((pod, pod.deleted.filter(|_| is_short)?)));
        let lingering = terminating.clone().filter_map(|(pod, (began, end))| {
            // One that was deleted because it was stuck on an earlier revision is part of the restart.
            let was_stuck = began.as_second() >= self.since.as_second() && self.is_aftermath(pod.since, pod.marked_at);
            if pod.readiness != Readiness::Ready && pod.since < self.since && !was_stuck {
                return Some(pod.since);
            }
            self.has_passed(end + PATIENCE).then_some(end)
        });
        let missing =
            workload.short_since.filter(|at| terminating.clone().count() == 0 && self.has_passed(*at + PATIENCE));
        blocked.chain(lingering).chain(missing).chain(workload.refused_since).min()
    }

    /// Whether a StatefulSet would wait for ever for a Pod that fails on an abandoned revision. Only one from before
    /// the restart can be: deleting a later one would bring another like it, for ever.
    pub fn is_stuck(&self, pod: &Pod, holds: Option<Holds>) -> bool {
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
