//! Compares what a namespace's Pods recorded with what its copy holds now.

use std::collections::BTreeMap;

use podshare_api::{Digest, Timestamp};

use super::{MarkEntry, Owner, Pod, Workload};

/// The Pods and workloads of one namespace.
#[derive(Clone, Debug, Default)]
pub struct Tenant {
    /// By name.
    pub pods: BTreeMap<Box<str>, Pod>,
    pub workloads: BTreeMap<Owner, Workload>,
}

/// One Share's copy in one namespace, as restarts see it.
#[derive(Clone, Debug)]
pub struct Current<'a> {
    pub share: &'a str,
    pub digest: Digest,
    /// The copy's `resourceVersion`.
    pub version: &'a str,
    /// The digest of the stable revision in this namespace.
    pub stable: Digest,
    pub versioned: bool,
    /// When the change under way began.
    pub since: Timestamp,
}

/// How a workload stands towards a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// It runs the content, healthily, or the change does not touch it.
    Done,
    /// It needs a restart.
    Due,
    /// It is on its way, or is unhealthy on the new content.
    Rolling,
    /// It holds other content, and podshare may not restart it.
    LeftAlone,
}

/// What a survey found of one workload that uses the Share.
#[derive(Clone, Debug)]
pub struct Finding<'a> {
    pub owner: &'a Owner,
    pub standing: Standing,
    /// It was unhealthy before the change, so it neither holds up a wave nor counts against the cap.
    pub broken: bool,
    /// Unready StatefulSet Pods of an abandoned revision. Nothing else replaces them.
    pub stuck: Vec<&'a Pod>,
}

impl Tenant {
    /// Judges every workload that uses the Share.
    pub fn survey(&self, copy: &Current<'_>) -> Vec<Finding<'_>> {
        let marked = self.workloads.iter().filter(|(_, workload)| entry(workload, copy).is_some());
        // Between its old Pods and its new ones, a workload may have none.
        let mut users: BTreeMap<&Owner, Vec<&Pod>> = marked.map(|(owner, _)| (owner, Vec::new())).collect();
        for pod in self.pods.values().filter(|pod| pod.live && pod.digest(copy.share).is_some()) {
            users.entry(&pod.owner).or_default().push(pod);
        }
        let finding = |(owner, pods): (_, Vec<_>)| match self.workloads.get(owner).filter(|it| it.restartable) {
            Some(workload) => judge(owner, workload, &pods, copy),
            None => {
                let stale = pods.iter().any(|pod| held(pod, copy) != Some(copy.digest));
                let standing = if stale { Standing::LeftAlone } else { Standing::Done };
                Finding { owner, standing, broken: false, stuck: Vec::new() }
            }
        };
        users.into_iter().map(finding).collect()
    }
}

fn entry<'a>(workload: &'a Workload, copy: &Current<'_>) -> Option<&'a MarkEntry> {
    workload.mark.as_ref()?.shares.get(copy.share)
}

fn held(pod: &Pod, copy: &Current<'_>) -> Option<Digest> {
    pod.digest(copy.share).flatten()
}

fn has_mark(pod: &Pod, workload: &Workload) -> bool {
    pod.marked_at == workload.mark.as_ref().map(|mark| mark.at.0)
}

fn judge<'a>(owner: &'a Owner, workload: &Workload, pods: &[&'a Pod], copy: &Current<'_>) -> Finding<'a> {
    let restart = entry(workload, copy).filter(|entry| entry.digest == copy.digest);
    // A Pod that lacks the Share even after a restart has a reason that another will not cure.
    let is_stale = |pod: &&Pod| match held(pod, copy) {
        Some(digest) => digest != copy.digest,
        None => !(restart.is_some() && has_mark(pod, workload)),
    };
    let stale: Vec<&Pod> = pods.iter().copied().filter(is_stale).collect();
    // If the restart's own Pods are stale and the copy was written since, it left this digest and came back.
    let restart =
        restart.filter(|it| it.copy_version == copy.version || !stale.iter().any(|pod| has_mark(pod, workload)));
    let is_recent = workload.mark.as_ref().is_some_and(|mark| mark.at.0 >= copy.since);
    let restart = restart.filter(|_| is_recent || !stale.is_empty());

    let touched = restart.is_some() || (copy.digest != copy.stable && !pods.is_empty());
    let healthy = workload.rolled_out && pods.iter().all(|pod| pod.unready_since.is_none());
    let standing = match (stale.is_empty(), restart) {
        (false, None) => Standing::Due,
        (true, _) if healthy || !touched => Standing::Done,
        _ => Standing::Rolling,
    };
    let is_stuck = |pod: &&Pod| {
        let abandoned = held(pod, copy) != Some(copy.stable) && !has_mark(pod, workload);
        &*owner.kind == "StatefulSet"
            && restart.is_some()
            && workload.observed
            && abandoned
            && pod.unready_since.is_some()
    };
    let broken = restart.map_or_else(|| was_broken(workload, pods, copy), |entry| entry.broken);
    Finding { owner, standing, broken, stuck: stale.into_iter().filter(is_stuck).collect() }
}

/// Whether a workload is unhealthy for a reason other than this change, or an abandoned one before it.
fn was_broken(workload: &Workload, pods: &[&Pod], copy: &Current<'_>) -> bool {
    let earlier = entry(workload, copy);
    if earlier.is_some_and(|entry| !entry.broken) && pods.iter().any(|pod| !has_mark(pod, workload)) {
        // It was healthy before a restart that is still under way.
        return false;
    }
    // A change that goes everywhere at once is its own stable revision, so there is no earlier digest to ask for.
    let any_content = copy.stable == copy.digest || earlier.is_some_and(|entry| entry.broken);
    let on_old_content = |pod: &Pod| any_content || held(pod, copy).is_none_or(|digest| digest == copy.stable);
    // A plain copy changes under a running Pod, and may be what broke it since.
    let untouched = |since: Timestamp| copy.versioned || since <= copy.since;
    workload.short || pods.iter().any(|pod| pod.unready_since.is_some_and(untouched) && on_old_content(pod))
}
