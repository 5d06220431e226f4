//! Which workloads to restart now. It goes by the surveys alone, so a new leader neither misses nor repeats one.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use podshare_api::{Revision, Timestamp, names};
use serde_json::{Value, json};

use super::{Consumer, Current, Finding, Index, Key, Mark, MarkEntry, Survey, survey::Set};
use crate::event::Event;

/// After this long, a Share that no Pod has a record of is taken out of a workload's mark.
const FORGOTTEN: Duration = Duration::from_secs(86_400);
/// A workload keeps its turn if its copy settles within this time. Copies are written one after another, so the first
/// namespace would otherwise take every slot.
const SOON: Duration = Duration::from_secs(2);

/// One restart, for all the Shares that need it.
#[derive(Clone, Debug, PartialEq)]
pub struct Restart {
    pub key: Key,
    pub uid: String,
    /// The `resourceVersion` that the workload was judged at.
    pub version: String,
    pub mark: Mark,
    /// Each Share, with the revision that the new Pods get.
    pub shares: Vec<(String, Revision)>,
}

/// A Pod that holds up its StatefulSet.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Deletion {
    pub key: Key,
    pub pod: Box<str>,
    pub uid: Box<str>,
    pub share: String,
}

/// The writes to make now.
#[derive(Debug, Default, PartialEq)]
pub struct Plan {
    pub restarts: Vec<Restart>,
    pub deletions: Vec<Deletion>,
    /// When the next copy with outdated workloads will have settled.
    pub again: Option<Timestamp>,
}

impl Restart {
    /// The restart of a workload for these copies.
    pub(super) fn new(key: &Key, consumer: &Consumer, uses: &[(&Current, &Finding)], now: Timestamp) -> Option<Self> {
        let workload = consumer.workload.as_ref()?;
        // The other Shares keep their entries, or they would take their restarts for undone and make them again.
        let mut shares = BTreeMap::new();
        for share in workload.mark.iter().flat_map(|mark| mark.shares.keys()) {
            let (entry, at) = workload.marked_for(share)?;
            if entry.unselected || at + FORGOTTEN > now || consumer.pods.iter().any(|pod| pod.use_of(share).is_some()) {
                shares.insert(share.clone(), MarkEntry { at: Some(MicroTime(at)), ..entry.clone() });
            }
        }
        for (copy, finding) in uses {
            let (broken, blocked) = (finding.was_failing || finding.is_edited, finding.was_blocked);
            let unselected = !copy.exposure().selects(&workload.labels);
            let entry = MarkEntry {
                digest: copy.marked_digest(),
                at: None,
                broken,
                in_doubt: finding.is_in_doubt,
                blocked,
                unselected,
            };
            shares.insert(copy.settings.share.to_string(), entry);
        }
        Some(Self {
            key: key.clone(),
            uid: workload.uid.to_string(),
            version: workload.version.to_string(),
            mark: Mark { at: MicroTime(now), shares, template: workload.template, replicas: Some(workload.desired) },
            shares: uses.iter().map(|(copy, _)| (copy.settings.share.to_string(), copy.revision())).collect(),
        })
    }

    /// The merge patch that makes it. If the index lags, its precondition keeps the workload from being rolled twice.
    pub fn patch(&self) -> Value {
        json!({
            "metadata": {"resourceVersion": self.version},
            "spec": {"template": {"metadata": {"annotations": {names::RESTARTED: json!(self.mark).to_string()}}}},
        })
    }

    /// What the workload is told of it.
    pub fn event(&self) -> Event {
        let shares = self.shares.iter().map(|(share, revision)| format!("revision {revision} of Share {share}"));
        Event::normal("Restarted", format!("restarted for {}", Vec::from_iter(shares).join(" and ")))
    }
}

/// What a workload is told whose annotation `podshare.dev/restart` has an unknown value.
pub fn unknown_value(key: &Key, value: &str) -> Event {
    let message =
        format!("{key} is not restarted: its annotation {} is {value:?}; write enabled or disabled", names::RESTART);
    Event::warning("InvalidRestartAnnotation", message)
}

/// Plans for all Shares at once. A workload is rolled once for all that it uses, if `may_restart` agrees.
pub fn plan(surveys: &[&Survey], index: &Index, may_restart: impl Fn(&Restart) -> bool, now: Timestamp) -> Plan {
    let (mut plan, mut slots) = (Plan::default(), Vec::from_iter(surveys.iter().map(|it| it.counts().slots as usize)));
    for key in in_turn(surveys) {
        let uses: Vec<(usize, &Current, &Finding)> = surveys
            .iter()
            .enumerate()
            .filter_map(|(at, &it)| Some((at, it.copy(&key.namespace)?, it.finding(key)?)))
            .collect();
        let active = uses.iter().filter(|(_, copy, _)| copy.settings.limit > 0);
        for (_, copy, finding) in active.clone() {
            let share = copy.settings.share.to_string();
            let deletion = |(pod, uid)| Deletion { key: key.clone(), pod, uid, share: share.clone() };
            plan.deletions.extend(finding.stuck.iter().cloned().map(deletion));
        }
        // One Share's `settle` does not hold up another's restart.
        let (settled, settling): (Vec<_>, Vec<_>) =
            active.filter(|(.., it)| it.is_due).partition(|(_, it, _)| it.settled <= Some(now));
        plan.again = settling.iter().flat_map(|(_, copy, _)| copy.settled).chain(plan.again).min();
        let needs_slot = |finding: &Finding| !finding.holds_slot && (!finding.was_failing || finding.is_in_doubt);
        let is_full = |at: usize, copy: &Current| {
            let spared = if copy.is_reached { surveys[at].counts().stable_slots as usize } else { 0 };
            slots[at] - spared >= copy.settings.limit
        };
        if settled.is_empty() {
            let soon = settling.iter().filter(|(_, copy, _)| copy.settled <= Some(now + SOON));
            soon.for_each(|(at, _, finding)| slots[*at] += usize::from(needs_slot(finding)));
            continue;
        }
        if settled.iter().any(|(at, copy, finding)| needs_slot(finding) && is_full(*at, copy)) {
            continue;
        }
        let due = uses.iter().filter(|(.., finding)| finding.is_due);
        let restart = index
            .get(key)
            .and_then(|it| Restart::new(key, it, &Vec::from_iter(due.clone().map(|it| (it.1, it.2))), now));
        if let Some(restart) = restart.filter(&may_restart) {
            due.for_each(|(at, _, finding)| slots[*at] += usize::from(needs_slot(finding)));
            plan.restarts.push(restart);
        }
    }
    plan.deletions.dedup_by(|one, other| one.uid == other.uid);
    plan
}

/// The workloads that need a write. Namespaces take turns: each one's next comes before any other's second next.
fn in_turn<'a>(surveys: &[&'a Survey]) -> Vec<&'a Key> {
    let mut turns: BTreeMap<&Key, u32> = BTreeMap::new();
    for survey in surveys {
        let due: Vec<_> = survey.set(Set::Due).collect();
        for here in due.chunk_by(|one, other| one.namespace == other.namespace) {
            turns.extend(here.iter().copied().zip(survey.turns(&here[0].namespace)..));
        }
    }
    let mut keys: Vec<_> = turns.keys().copied().collect();
    keys.sort_by_cached_key(|key| turns[key]);
    keys
}
