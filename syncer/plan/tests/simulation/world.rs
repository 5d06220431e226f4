//! What the API server would hold for one Share or FleetShare, and a leader that acts on `reconcile` as the syncer does.

use std::{collections::BTreeMap, fmt, sync::Arc, time::Duration};

use podshare_api::{Kind, ObjectRef, Revision, RolloutStatus, Scope, Timestamp};
use podshare_plan::{
    assignment::Assignment,
    check::Checks,
    consumer::{Index, Summary, Survey, restart},
    counts::TargetCounts,
    reconcile::{Answer, Decision, Input, Memory, reconcile},
    revision::History,
    share::{AnyShare, Identity, Spec},
    source::{Source, Sources},
};
use serde_json::{from_value, json};

use crate::{
    Step,
    deployment::{Deployment, Effect},
    invariants::{self, Turns},
    target::Target,
    workloads::Crashes,
};

pub const NAME: &str = "env";
/// Each target's name and wave.
pub const TARGETS: [(&str, &str); 6] =
    [("a", "canary"), ("b", "canary"), ("c", "main"), ("d", "rest"), ("e", "rest"), ("untrusted", "rest")];
/// The target that no spec selects while it copies the key `SECRET`.
pub const UNTRUSTED: usize = 5;
pub const SOAK: Duration = Duration::from_secs(10);
pub const DEADLINE: Duration = Duration::from_secs(60);

/// What the user has set.
#[derive(Clone, Default)]
pub struct Settings {
    pub is_fleet: bool,
    rolls_back: bool,
    pub has_waves: bool,
    pub paused: bool,
    pub pin: Option<Revision>,
    has_wide_canary: bool,
    pub had_wide_canary: bool,
    pub restarts_nothing: bool,
    has_typo: bool,
    withholds: bool,
    validates: bool,
    inject_edits: u32,
}

/// What is lost when the leader changes.
#[derive(Clone, Default)]
pub struct Leader {
    /// `None` until its first reconcile.
    memory: Option<Memory>,
    assigned: Option<Assignment>,
    counts: TargetCounts,
    checks: Checks,
    /// With the time since which it has been asked.
    query: Option<(String, Timestamp)>,
    index: Index,
    survey: Survey,
    /// The Deployments of each target, as the index last heard of them.
    watched: BTreeMap<usize, BTreeMap<&'static str, Deployment>>,
}

#[derive(Clone, Default)]
pub struct World {
    pub now: Timestamp,
    pub settings: Settings,
    pub share: AnyShare,
    source: Option<Source>,
    edits: u32,
    /// When a leader must have seen the approval.
    pub approval_seen: Option<Timestamp>,
    /// Whether the pin was set for revisions that are lost.
    pub is_pin_old: bool,
    pub history: History,
    /// By index in [`TARGETS`].
    pub targets: BTreeMap<usize, Target>,
    pub query_fails: bool,
    /// How many writes of status and revisions the leaders have made.
    pub writes: usize,
    leader: Leader,
    turns: Turns,
    crashes: Crashes,
    /// Whether its history is one of workloads, which has invariants of its own.
    pub is_of_workloads: bool,
}

impl World {
    /// A world in which the first revision is complete.
    pub fn new(is_fleet: bool, rolls_back: bool) -> Self {
        let mut world = Self { settings: Settings { is_fleet, rolls_back, ..Settings::default() }, ..Self::default() };
        world.share.id =
            Identity { kind: if is_fleet { "FleetShare" } else { "Share" }, name: NAME.into(), uid: "1".into() };
        world.now += Duration::from_secs(1_000_000);
        let targets = (0..UNTRUSTED).map(|index| Step::Select(index, true));
        // So that both are tried, half of the worlds write their first revision without waves.
        let first = [Step::Waves(rolls_back), Step::EditSource, Step::Settle];
        targets.chain(first).chain([Step::Waves(true), Step::Settle]).for_each(|step| world.take(&step));
        world
    }

    pub fn rollout(&self) -> Option<&RolloutStatus> {
        self.share.status.summary.rollout.as_ref()
    }

    /// The revision that the writers are bringing to a target.
    pub fn assigned_to(&self, target: &Target) -> Option<Revision> {
        Some(self.leader.assigned.as_ref()?.for_namespace(&target.namespace))
    }

    pub fn newest(&self) -> Revision {
        self.history.highest(None).unwrap_or_default()
    }

    pub fn take(&mut self, step: &Step) {
        // Pods tell the time to the second, and a new leader has only their word for what came first.
        self.now += Duration::from_millis(if matches!(step, Step::Crash(..) | Step::Restart(_)) { 1000 } else { 1 });
        let (now, newest) = (self.now, self.newest());
        let before_newest = |back: u64| Revision(newest.0.saturating_sub(back).max(1));
        match *step {
            Step::EditSource => self.edit_source("", Effect::None),
            Step::EditTo(effect) => self.edit_source(
                "",
                match effect {
                    Effect::ExpiresAt(seconds) => Effect::ExpiresAt(now.as_second() + seconds),
                    effect => effect,
                },
            ),
            Step::BreakSource => self.edit_source("\0", Effect::None),
            Step::DeleteSource => self.source = None,
            Step::Typo(has_typo) => self.edit_spec(|settings| settings.has_typo = has_typo),
            Step::Withhold(withholds) => {
                self.edit_spec(|settings| settings.withholds = withholds);
                self.take(&Step::Select(UNTRUSTED, withholds));
            }
            Step::EditInject => self.edit_spec(|settings| settings.inject_edits += 1),
            Step::Validate(validates) => self.edit_spec(|settings| settings.validates = validates),
            Step::WidenCanary(is_wide) => {
                self.edit_spec(|it| (it.has_wide_canary, it.had_wide_canary) = (is_wide, is_wide || it.had_wide_canary))
            }
            Step::Restore(has_revisions) => self.restore(has_revisions),
            Step::DeleteCopy(index) => self.with_target(index, |target| (target.copy, target.synced) = (None, None)),
            Step::Select(index, true) => {
                self.targets.entry(index).or_insert_with(|| Target::new(TARGETS[index].0, TARGETS[index].1, now));
            }
            Step::Select(index, false) => drop(self.targets.remove(&index)),
            Step::Approve(ref wave, ahead) => {
                self.share.approval = Some(format!("{}/{wave}", newest.0.saturating_add_signed(ahead)));
                (self.share.approval_changed, self.approval_seen) = (Some(now), None);
            }
            Step::Pause(paused) => self.edit_spec(|settings| settings.paused = paused),
            Step::Pin(back) => {
                self.is_pin_old = false;
                self.edit_spec(|settings| settings.pin = back.map(before_newest));
            }
            Step::PinBriefly => [Step::Pin(Some(1)), Step::Settle, Step::Pin(None)].iter().for_each(|it| self.take(it)),
            Step::Waves(has_waves) => self.edit_spec(|settings| settings.has_waves = has_waves),
            Step::Crash(index, crashes) => self.with_target(index, |target| target.set_broken(crashes, now)),
            Step::BadEdit => {
                for step in [Step::EditSource, Step::Crash(0, true), Step::Seconds(61), Step::Crash(0, false)] {
                    self.take(&step);
                    self.take(&Step::Settle);
                }
            }
            Step::Restart(index) => self.with_target(index, |target| {
                let was_broken = target.deployments.values().any(|it| it.is_broken);
                target.set_broken(true, now);
                target.set_broken(was_broken, now);
            }),
            Step::Edit(index, is_second, ref edit) => self.with_target(index, |target| {
                edit.apply(&mut target.deployments, if is_second { "second" } else { "app" }, now)
            }),
            Step::Run(seconds) => {
                self.take(&Step::Settle);
                for _ in 0..seconds.min(8) {
                    self.now += Duration::from_secs(seconds.div_ceil(8));
                    // What became of the containers meanwhile is known before the leader decides.
                    self.targets.values_mut().for_each(|target| target.set_broken(false, self.now));
                    self.watch();
                    self.take(&Step::Settle);
                }
            }
            Step::FailQuery(fails) => self.query_fails = fails,
            Step::NewLeader => {
                (self.leader, self.share.approval_changed) = (Leader::default(), None);
                self.targets.values_mut().for_each(|target| target.synced = None);
            }
            Step::Seconds(seconds) => self.now += Duration::from_secs(seconds),
            Step::Reconcile => _ = self.reconcile(true),
            Step::Work(index) => _ = self.work(index),
            Step::Settle => {
                self.settle();
                self.approval_seen.get_or_insert(now);
                self.crashes = self.crashes.after_a_look_at(self);
            }
        }
        let mut crashes = std::mem::take(&mut self.crashes);
        crashes.note_requests(self);
        self.crashes = crashes;
        self.watch();
    }

    fn edit_source(&mut self, start: &str, effect: Effect) {
        self.edits += 1;
        let data =
            json!({"EDITED": format!("{start}{}", self.edits), "SECRET": "s", "EFFECT": json!(effect).to_string()});
        let object = json!({"metadata": {"resourceVersion": self.edits.to_string()}, "data": data});
        self.source =
            Some(Source::new(&ObjectRef::new(Kind::ConfigMap, "infra", NAME), &from_value(object).unwrap(), false));
    }

    fn restore(&mut self, has_revisions: bool) {
        self.take(&Step::NewLeader);
        (self.share.status, self.share.id.uid) = (Default::default(), self.now.to_string());
        if !has_revisions {
            (self.history, self.turns) = Default::default();
            (self.approval_seen, self.is_pin_old) = (Some(Timestamp::default()), true);
            self.targets
                .values_mut()
                .flat_map(|target| &mut target.copy)
                .for_each(|copy| copy.revision = Revision::UNKNOWN);
        }
    }

    fn with_target(&mut self, index: usize, change: impl FnOnce(&mut Target)) {
        self.targets.get_mut(&index).map(change);
    }

    fn edit_spec(&mut self, edit: impl FnOnce(&mut Settings)) {
        edit(&mut self.settings);
        let Settings { is_fleet, rolls_back, has_waves, paused, pin, has_typo, withholds, .. } = self.settings;
        let mut rollout = json!({});
        if has_waves {
            let selector =
                |waves: &[&str]| json!({"matchExpressions": [{"key": "wave", "operator": "In", "values": waves}]});
            let canary = selector(if self.settings.has_wide_canary { &["canary", "main"] } else { &["canary"] });
            rollout = json!({
                "waves": [
                    {"name": "canary", "selector": canary, "soak": format!("{SOAK:?}"), "healthyQuery": "up"},
                    {"name": "main", "selector": selector(&["main"]), "approval": if self.is_of_workloads { "Automatic" } else { "Manual" }, "soak": "0s"},
                ],
                "restart": !self.settings.restarts_nothing,
                "maxConcurrentRestarts": 2,
                "progressDeadline": format!("{DEADLINE:?}"),
                "onFailure": if rolls_back { "Rollback" } else { "Halt" },
                "historyLimit": 2,
            });
        }
        (rollout["paused"], rollout["pinnedRevision"]) = (json!(paused), json!(pin));
        let selector =
            json!({"matchExpressions": [{"key": if withholds { "wave" } else { "trusted" }, "operator": "Exists"}]});
        let mut share = json!({
            "source": {"kind": "ConfigMap", "namespace": "infra", "name": if has_typo { "typo" } else { NAME }},
            "targets": {"namespaceLabelSelector": selector},
            "copy": {"keys": if withholds { json!([{"key": "EDITED"}]) } else { json!([]) }},
            "inject": {
                "envFrom": {"prefix": format!("P{}", self.settings.inject_edits)},
                "env": [{"name": "EDITED", "key": "EDITED"}],
            },
            "validations": if self.settings.validates { json!([{"key": "EDITED", "pattern": ".*[13579]"}]) } else { json!([]) },
        });
        self.share.generation += 1;
        self.share.spec = Some(Arc::new(if is_fleet {
            Spec::Fleet(from_value(json!({"clusterSelector": selector, "share": share, "rollout": rollout})).unwrap())
        } else {
            share["rollout"] = rollout;
            Spec::Share(from_value(share).unwrap())
        }));
    }

    /// A transient status is written only when nothing else is left to do, as its write waits in the syncer.
    fn settle(&mut self) {
        for _ in 0..2000 {
            if !(self.reconcile(false) || (0..TARGETS.len()).any(|index| self.work(index)) || self.reconcile(true)) {
                return;
            }
        }
        panic!("it never settles:\n{self}");
    }

    fn work(&mut self, index: usize) -> bool {
        let Some(target) = self.targets.get_mut(&index) else { return false };
        let before = target.copy.clone();
        let has_worked = target.work(self.leader.assigned.as_ref(), self.now);
        if target.copy != before && self.is_of_workloads {
            self.crashes.it_may_get_its_copy(target);
        } else if target.copy != before {
            self.turns.it_is_its_turn(target, &self.settings);
        }
        invariants::no_target_gets_a_key_that_was_not_meant_for_it(target);
        self.watch();
        has_worked || self.restart(index)
    }

    /// Tells the leader's index and survey of each Deployment and Pod that has changed, as their watches would.
    fn watch(&mut self) {
        let (Leader { index, survey, watched, .. }, now, none) = (&mut self.leader, self.now, BTreeMap::new());
        for (at, (namespace, _)) in TARGETS.into_iter().enumerate().filter(|_| !self.settings.is_fleet) {
            let (present, known) =
                (self.targets.get(&at).map_or(&none, |it| &it.deployments), watched.entry(at).or_default());
            let mut keys = Vec::new();
            for name in ["app", "second"].into_iter().filter(|name| present.get(name) != known.get(name)) {
                let [old, new] = [known.get(name), present.get(name)].map(|it| it.map_or(&[][..], |it| &it.pods));
                for pod in new.iter().filter(|pod| !old.contains(pod)) {
                    keys.extend(index.insert(pod.observed(namespace, name), now));
                }
                for pod in old.iter().filter(|pod| !new.iter().any(|it| it.is(pod))) {
                    keys.extend(index.remove(&pod.observed(namespace, name)));
                }
                keys.extend(match present.get(name) {
                    Some(deployment) => index.insert(deployment.observed(namespace, name), now),
                    None => index.remove(&known[name].observed(namespace, name)),
                });
            }
            if !keys.is_empty() {
                known.clone_from(present);
            }
            keys.iter().for_each(|key| _ = survey.update(key, index, now));
        }
    }

    /// Brings the survey up to date with the copies, and sums it up.
    fn survey(&mut self) -> Summary {
        let Leader { index, survey, assigned, .. } = &mut self.leader;
        let Some(assigned) = assigned.as_ref().filter(|it| it.follows_consumers() && !self.settings.is_fleet) else {
            *survey = Survey::default();
            return Summary::default();
        };
        let (scope, mut afresh) = (Scope { inject_by_default: true, ..Scope::default() }, Survey::default());
        for (at, (name, _)) in TARGETS.into_iter().enumerate() {
            let copy = self.targets.get(&at).and_then(|target| target.view(Some(assigned)).copy(&scope));
            afresh.set_copy(&name.into(), copy.clone(), index, self.now);
            survey.set_copy(&name.into(), copy, index, self.now);
        }
        let summary = survey.summarise(assigned.rollout.revision, &assigned.rollout.failed, index, self.now);
        assert_eq!(survey.counts(), afresh.counts(), "the kept survey differs from a new one");
        summary
    }

    /// Makes the next restart, if it is in this target.
    fn restart(&mut self, at: usize) -> bool {
        let Leader { index, survey, .. } = &self.leader;
        if !restart::plan(&[survey], index, |_| true, self.now)
            .restarts
            .iter()
            .any(|it| *it.key.namespace == *TARGETS[at].0)
        {
            return false;
        }
        // The syncer too looks at the copies once more before it writes.
        self.survey();
        let plan = restart::plan(&[&self.leader.survey], &self.leader.index, |_| true, self.now);
        if let Some(restart) = plan.restarts.into_iter().find(|it| *it.key.namespace == *TARGETS[at].0) {
            let deployment = self.targets.get_mut(&at).unwrap().deployments.get_mut(restart.key.owner.name());
            deployment.unwrap().mark = Some(restart.mark);
            self.watch();
        }
        true
    }

    /// What the leader would decide now.
    pub fn decide(&mut self) -> Decision {
        let mut consumers = self.survey();
        let Self { now, share, history, leader, settings, .. } = self;
        let (spec, source) = (share.spec.as_ref().unwrap(), self.source.clone().filter(|_| !settings.has_typo));
        let sources = &Sources::from([(spec.sources().remove(0), source.unwrap_or(Source::Missing))]);
        let memory = leader.memory.get_or_insert_with(|| Memory::recover(share, history, false, *now));
        let needed = memory.needed(share, history);
        leader.checks.update(
            spec,
            share.generation,
            history.loaded().filter(|(revision, _)| needed.contains(revision)),
        );
        let mut recount = TargetCounts::default();
        for (index, (name, _)) in TARGETS.into_iter().enumerate() {
            let target = self.targets.get(&index);
            let (state, member) = target.map(|it| it.state(share, leader.assigned.as_ref())).unwrap_or_default();
            consumers.add(member);
            leader.counts.set(&name.into(), state.clone());
            recount.set(&name.into(), state);
        }
        (leader.counts.consumers, recount.consumers) = (consumers.clone(), consumers);
        let failure = self.query_fails.then(|| "it gives no result".into());
        let answer = leader.query.clone().map(|(query, asked_since)| Answer { query, failure, asked_since });
        let input = Input {
            share,
            sources,
            history,
            checks: &leader.checks,
            store_error: None,
            is_postponed: false,
            assigned: leader.assigned.as_ref(),
            targets: &leader.counts,
            answer: answer.as_ref(),
            memory,
            scope: &Scope::default(),
            now: *now,
        };
        let decision = reconcile(input);
        assert_eq!(decision, reconcile(Input { targets: &recount, ..input }), "kept counts differ from a recount");
        decision
    }

    /// Acts on the first part of a decision that changes anything, and returns whether there was one.
    fn reconcile(&mut self, writes_transient: bool) -> bool {
        self.turns = self.turns.after_a_look_at(self);
        let decision = self.decide();
        let Self { share, history, leader, writes, now, .. } = self;
        if let Some((revision, recipe, record)) = decision.new_revision {
            assert!(Some(revision) > history.highest(None), "revision {revision} is given out again");
            history.insert(revision, recipe, record);
        } else if let Some((revision, record)) = decision.records.into_iter().next() {
            history.set_record(revision, record);
        } else if decision.prune_record.is_some() {
            history.prune_record = decision.prune_record;
        } else {
            leader.memory = Some(decision.memory);
            let is_asked = decision.query.is_some() && leader.query.is_none();
            if decision.assignment != leader.assigned || is_asked {
                invariants::a_gated_step_is_stored_first(share, leader.assigned.as_ref(), decision.assignment.as_ref());
                invariants::keys_are_vouched_for_first(share, decision.assignment.as_ref());
                leader.assigned = decision.assignment;
                leader.query = leader.query.take().or(decision.query.map(|query| (query, *now)));
                return true;
            }
            let status = decision.status.unwrap();
            if status != share.status && decision.is_transient && !writes_transient {
                return false;
            } else if status != share.status {
                share.status = from_value(json!(status)).unwrap();
            } else if let Some(revision) = decision.expired.first() {
                history.revisions.remove(revision);
                history.recipes.remove(revision);
            } else {
                return false;
            }
        }
        *writes += 1;
        true
    }
}

impl fmt::Display for World {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let rollout =
            self.rollout().map(|it| format!("{} of {} in {}: {}", it.phase, it.revision, it.wave, it.message));
        write!(f, "    {} ms", self.now.as_millisecond())?;
        for target in self.targets.values() {
            let revision = target.copy.as_ref().map_or(0, |copy| copy.revision.0);
            write!(f, " {}={revision}{}", target.namespace.name, if target.is_healthy() { "" } else { "!" })?;
        }
        write!(f, " {}", rollout.unwrap_or_default())
    }
}
