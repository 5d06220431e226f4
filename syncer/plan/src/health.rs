//! A wave's verdict: a count of its targets, of its consumers' states, and of the failures that are remembered.

use std::{
    collections::BTreeSet,
    sync::{Arc, LazyLock},
};

use podshare_api::{FailedWorkload, RolloutStatus, Timestamp, Wave, names::REST_WAVE};
use regex::Regex;

use crate::{
    consumer::{Failure, Summary},
    counts::{Sums, TargetCounts},
    share::Spec,
};

const MOST_REMEMBERED: usize = 500;

/// How the current wave is doing on the revision that is rolled out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    /// Not every target has been looked at yet.
    Unknown,
    /// The wave has no target.
    Empty,
    /// `done` counts whatever is finished. A new high is progress.
    Unhealthy {
        done: u32,
        why: String,
    },
    /// It waits for restarts, which would be within `maxUnhealthy` even if they all failed.
    Tolerable(String),
    Healthy(Evidence),
}

/// What speaks for the revision in a healthy wave.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Evidence {
    /// The wave's health is not known before this, so its soak begins no earlier.
    pub known_since: Option<Timestamp>,
    /// Since when some workload has been ready on the revision.
    pub ready_since: Option<Timestamp>,
    /// A key that overlays may change differently in `rest`. If there is one, `ready_since` is about that change.
    pub key: Option<Arc<str>>,
    /// Whether the wave may pass only on proof.
    pub needs_proof: bool,
}

/// The health of the wave that the rollout has reached, apart from its query.
pub(crate) fn of_wave(targets: &TargetCounts, spec: &Spec, state: &RolloutStatus) -> Health {
    let Sums { in_wave, unknown, unseen, changed, done, waiting, .. } = targets.sums();
    let Summary { counts, failures, waits_for, ready_since, relapse, .. } = &targets.consumers;
    let is_failing =
        |it: &&FailedWorkload| matches!(failures.get(it), None | Some(Failure::Present | Failure::Remembered));
    let failing: BTreeSet<_> = state.failed.iter().chain(failures.keys()).filter(is_failing).collect();
    let in_this_wave =
        failing.iter().filter(|it| (it.revision, &it.wave) == (state.revision, &state.wave)).count() as u32;
    let (done, awaited) = (done + counts.done, waiting + counts.waiting + counts.restarting);
    let first = targets.notable().find_map(|(_, target)| target.waits_for.as_ref()).or(waits_for.as_ref());
    let why = first.map(|first| and_more(first, awaited));
    match (too_many(failing, spec, state), why) {
        _ if unknown > 0 => Health::Unknown,
        (Some(why), _) => Health::Unhealthy { done, why },
        (_, Some(why)) if awaited == counts.restarting && awaited + in_this_wave <= spec.max_unhealthy() => {
            Health::Tolerable(why)
        }
        (_, Some(why)) => Health::Unhealthy { done, why },
        _ if in_wave == 0 && spec.is_gated() => Health::Empty,
        _ => {
            let is_last = spec.policy().waves.iter().all(|it| it.name == state.wave || state.has_passed(&it.name));
            let needs_proof = counts.at_stake + unseen > 0 && (changed > 0 || is_last) && state.wave != REST_WAVE;
            // Before the last named wave, a later one may yet try what an overlay keeps from this one.
            let least_tried = targets.consumers.least_tried().filter(|_| is_last);
            let (key, ready_since) =
                least_tried.map_or((None, *ready_since), |(key, since)| (Some(key.clone()), since));
            Health::Healthy(Evidence { known_since: *relapse, ready_since, key, needs_proof })
        }
    }
}

/// Names the first of these failures, if a wave that the revision has reached has more of them than it may.
pub(crate) fn too_many<'a>(
    failures: impl IntoIterator<Item = &'a FailedWorkload>,
    spec: &Spec,
    state: &RolloutStatus,
) -> Option<String> {
    let failures = Vec::from_iter(failures.into_iter().filter(|it| it.revision == state.revision));
    state.passed_waves.iter().chain([&state.wave]).find_map(|wave| {
        let mut in_wave = failures.iter().filter(|it| it.wave == *wave);
        let (count, FailedWorkload { namespace, workload, .. }) = (in_wave.clone().count() as u32, in_wave.next()?);
        let who = if workload.is_empty() { "a workload" } else { workload };
        (count > spec.max_unhealthy())
            .then(|| and_more(&format!("{who} in {namespace} is not ready on the new content: it has failed"), count))
    })
}

/// The failures to store in place of these.
pub(crate) fn remembered(
    stored: &BTreeSet<FailedWorkload>,
    Summary { failures, .. }: &Summary,
) -> BTreeSet<FailedWorkload> {
    let kept = stored.iter().filter(|it| failures.get(it) != Some(&Failure::Recovered));
    let new = failures
        .iter()
        .filter(|(it, failure)| matches!(failure, Failure::Remembered | Failure::Recovering) && !stored.contains(it));
    kept.chain(new.map(|(it, _)| it)).take(MOST_REMEMBERED).cloned().collect()
}

/// Why a `healthyQuery` is not asked. The CRD refuses the same, but a Share may be older than its CRD.
pub(crate) fn query_flaw(query: &str) -> Option<String> {
    static BOOL: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(Wave::BOOL_MODIFIER).ok());
    if query.chars().count() > Wave::LONGEST_QUERY {
        return Some(format!("it has more than {} characters; use a recording rule", Wave::LONGEST_QUERY));
    }
    BOOL.as_ref()?.is_match(query).then(|| Wave::NO_BOOL.into())
}

/// The first of `count` things.
pub(crate) fn and_more(first: &str, count: u32) -> String {
    if count > 1 { format!("{first}, and {} more", count - 1) } else { first.into() }
}
